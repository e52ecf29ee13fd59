"""One seed's run, from its experiment to its finished folder."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from xdeval.align import Options, align
from xdeval.arrays import Array, Floats, Integers
from xdeval.benchmark.ids import join_key
from xdeval.detectors import Detector, Mode
from xdeval.detectors.modules import method_of
from xdeval.detectors.run import Scoring, score_inputs
from xdeval.detectors.trained import save_checkpoint
from xdeval.errors import TrainingError
from xdeval.methods.base import top_k_mean
from xdeval.metrics.curves import curve
from xdeval.report import plots
from xdeval.runs import CURVE, Run
from xdeval.scores import save_scores
from xdeval.training.batches import Batches
from xdeval.training.estimate import (
    HeldOutEstimate,
    choose_threshold,
    estimate,
    thresholds_from_others,
)
from xdeval.training.experiment import Experiment
from xdeval.training.folds import Fold
from xdeval.training.loop import History, Learner, fit, repeatable, seed_all
from xdeval.training.request import Report
from xdeval.training.store import Store, open_store
from xdeval.version import __version__


@dataclass(frozen=True, eq=False)
class Job:
    experiment: Experiment
    seed: int
    folder: Path


def train_seed(job: Job, report: Report | None = None) -> dict[str, Any]:
    """Train, resume, or find the run finished. Returns what its result.json holds."""
    experiment = job.experiment
    identity = experiment.identity | {"seed": job.seed}
    with (
        repeatable(),
        Run(job.folder).claimed(
            identity, _context(experiment), experiment.request.overwrite
        ) as run,
    ):
        if (result := run.result()) is None:
            try:
                result = _Trainer(experiment, job.seed, run, report or (lambda *_: None)).train()
            except TrainingError as error:
                raise TrainingError(f"{job.folder}: {error}") from None
        return run.finish(result)


@dataclass(frozen=True)
class _Trainer:
    experiment: Experiment
    seed: int
    run: Run
    report: Report

    def train(self) -> dict[str, Any]:
        experiment, run, split = self.experiment, self.run, self.experiment.split
        detector, history = self._fit(experiment.whole, 0)
        for mode in detector.modes if split.test else ():
            self._save_scores(detector, mode, run.scores_path(mode))
        threshold, held_out = self._hold_out(detector)
        blueprint = replace(experiment.blueprint, threshold=threshold)
        save_checkpoint(run.checkpoint, detector, blueprint)
        run.write_log(history.log)
        plots.save_figure(plots.training_curve(history.log, history.best_epoch), run.path / CURVE)
        return {
            "epoch": history.best_epoch,
            "selected_on_test": blueprint.selected_on_test,
            "loss": history.log[history.best_epoch - 1]["loss"],
            "training_videos": len(split.part("train")),
            "parameters": sum(each.numel() for each in method_of(detector).parameters()),
            "seconds": round(sum(row["seconds"] for row in history.log), 3),
            "modes": detector.modes,
            "extracted": blueprint.specs.keys() == blueprint.streams.keys(),
            "threshold": threshold,
            "estimate": held_out and held_out.to_dict(),
            "notes": split.notes,
        }

    def _fit(self, fold: Fold, number: int) -> tuple[Detector, History]:
        """`number` counts the folds from 1, and is 0 for the training whose weights are kept."""
        experiment, settings = self.experiment, self.experiment.settings
        random = seed_all(self.seed, 0)
        detector = experiment.build()
        method = method_of(detector).to(experiment.device)
        packed = experiment.split.part("train")
        examples = [experiment.split.examples[at] for at in packed]
        names = list(map(join_key, method.task.classes))
        batches = Batches(
            store=self._store,
            violent=experiment.split.violent[packed],
            classes=np.array([np.isin(names, list(map(join_key, e.classes))) for e in examples]),
            videos=np.searchsorted(packed, fold.training),
            method=type(method),
            batch_size=settings.batch_size,
            min_steps=settings.min_steps,
            device=experiment.device,
        )
        if not experiment.first_weights:
            with torch.no_grad():
                method.initialise(batches.sample(random))
        stage = f"Fold {number} of {len(experiment.folds)}" if number else "Training"
        history = fit(
            Learner(method, settings),
            batches,
            self.seed,
            state_file=self.run.state_path(number),
            judge=self._judge(detector, fold),
            on_step=partial(self.report, stage),
            on_save=(lambda _: None) if number else self.run.write_log,
        )
        # What choosing on the test set has gained can then be seen, and tested.
        for mode in detector.modes if settings.select == "test" else ():
            start = experiment.start_selected_on_test
            self._save_scores(
                replace(detector, selected_on_test=start), mode, self.run.last_scores_path(mode)
            )
        method.network.load_state_dict(history.best_weights)
        return detector, history

    def _save_scores(self, detector: Detector, mode: Mode, path: Path) -> None:
        scores = self._test(detector, mode).run()
        time = replace(scores.time, fps=scores.time.fps or self.experiment.split.labels.fps)
        save_scores(replace(scores, time=time), path)

    @cached_property
    def _store(self) -> Store:
        split, settings = self.experiment.split, self.experiment.settings
        return open_store(
            [split.videos[at] for at in split.part("train")],
            settings.max_snippets,
            settings.training_segments,
            self.experiment.request.store,
            partial(self.report, "Packing features"),
        )

    def _judge(self, detector: Detector, fold: Fold) -> Callable[[], dict[str, float]]:
        """What gives the figure by which an epoch is chosen."""
        if self.experiment.settings.select == "test":
            test = self._test(detector, detector.modes[0])
            return lambda: {"test": _headline(test)}
        if len(fold.validation):
            return lambda: {"validation": self._validation_ap(detector, fold.validation)}
        return dict

    def _test(self, detector: Detector, mode: Mode) -> Scoring:
        experiment, request = self.experiment, self.experiment.request
        return Scoring.of(
            detector,
            experiment.index,
            benchmark=experiment.split.test,
            mode=mode,
            partial=request.partial,
            device=experiment.device,
            allow_training_videos=request.allow_training_videos,
        )

    def _validation_ap(self, detector: Detector, places: Integers) -> float:
        """Step AP over whole videos, since these have no frame labels."""
        rows = [torch.from_numpy(scores)[None] for scores in self._scores(detector, places)]
        pooled = [float(top_k_mean(row, torch.ones_like(row, dtype=torch.bool))) for row in rows]
        return curve(np.array(pooled), self.experiment.split.violent[places]).step_ap

    def _scores(self, detector: Detector, places: Integers) -> list[Array]:
        videos = [self.experiment.split.videos[at] for at in places]
        scorer = detector.scorer(device=self.experiment.device)
        found = score_inputs(lambda video: [video.load()], videos, scorer, None)
        return [found[video.id][0][:, 0] for video in videos]

    def _peaks(self, detector: Detector, places: Integers) -> Floats:
        """The highest score of each video, after the warm-up, in which no alarm is raised."""
        first = detector.warm_up if detector.modes[0] == "online" else 0
        return np.array([s[min(first, len(s) - 1) :].max() for s in self._scores(detector, places)])

    def _hold_out(self, detector: Detector) -> tuple[float, HeldOutEstimate | None]:
        """The threshold, from videos that did not train, and the estimate."""
        experiment, split = self.experiment, self.experiment.split
        if not split.is_own:
            return detector.threshold, None
        if folds := experiment.folds:
            name, places = f"{len(folds)} folds", np.concatenate([each.held_out for each in folds])
            fitted = ((self._fit(fold, at)[0], fold) for at, fold in enumerate(folds, 1))
            peaks = np.concatenate([self._peaks(own, fold.held_out) for own, fold in fitted])
        else:
            name, places = (
                "the validation split",
                np.setdiff1d(split.part("val"), experiment.inherited),
            )
            peaks = self._peaks(detector, places)
        threshold, groups = choose_threshold(peaks, split.violent[places]), split.groups()
        thresholds: Array | float = threshold
        if len(tested := split.part("test")):
            name, places, peaks = "the test split", tested, self._peaks(detector, tested)
        elif len(places) and (folds or experiment.settings.select != "val"):
            thresholds = thresholds_from_others(peaks, split.violent[places], groups[places])
        else:
            return threshold, None
        examples = [split.examples[at] for at in places]
        self.run.write_held_out(
            (each.id, each.kind, int(each.violent), each.source, peak)
            for each, peak in zip(examples, peaks.tolist(), strict=True)
        )
        ids = [example.id for example in examples]
        found = estimate(name, ids, peaks, split.violent[places], groups[places], thresholds)
        leaked = bool(np.isin(places, experiment.inherited).any())
        return threshold, found and replace(found, trained_on_test=leaked)


def _headline(test: Scoring) -> float:
    timeline = align(test.run(), Options(benchmark=test.benchmark))
    return float(getattr(timeline.curve(), timeline.benchmark.protocol.headline))


def _context(experiment: Experiment) -> dict[str, Any]:
    request, split = experiment.request, experiment.split
    labels = vars(split.labels)
    if split.test:
        labels = labels | {
            "benchmark": split.test.dataset.name,
            "protocol": split.test.protocol.name,
        }
    paths = ("features", "manifest", "init", "stride", "partial", "store")
    return {
        "data": {
            **labels,
            **{name: getattr(request, name) for name in paths},
            "own_videos": split.is_own,
        },
        "device": experiment.device,
        "threads": torch.get_num_threads(),
        "versions": {
            "xdeval": __version__,
            "python": platform.python_version(),
            **{package: version(package) for package in ("numpy", "torch")},
        },
    }
