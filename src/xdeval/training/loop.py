"""One training run, from its settings to its finished folder."""

import math
import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xdeval.accel.devices import repeatable_convolutions
from xdeval.detectors.trained import load_tensors, save_checkpoint, save_tensors
from xdeval.errors import TrainingError, naming
from xdeval.report import plots
from xdeval.runs import CURVE, STATE, Run
from xdeval.scores import save_scores
from xdeval.training.batches import Batches
from xdeval.training.learners import Learner
from xdeval.training.preparation import Prepared, prepare
from xdeval.training.selection import headline_on_test, score_test_set, validation_ap
from xdeval.training.settings import Settings
from xdeval.training.store import open_store
from xdeval.training.videos import hold_out
from xdeval.version import __version__

Report = Callable[[str, int, int], None]
"""Called with what is being done, how much is done, and the total."""

_SAMPLES_FOR_SCALE = 256
# PyTorch has one generator for a process, so runs on a threaded Dask worker take turns.
_ONE_RUN_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Job:
    settings: Settings
    folder: Path
    overwrite: bool = False


@dataclass
class History:
    log: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def train_run(job: Job, report: Report | None = None) -> dict[str, Any]:
    """Train, resume, or find the run finished. Returns what its result.json holds."""
    folder = Run(job.folder)
    with _repeatable():
        _seed(job.settings.seed, 0)
        run = prepare(job.settings)
        with folder.locked():
            folder.claim(run.identity, _context(run), job.overwrite)
            if (result := folder.result()) is None:
                result = _finish(run, folder, _fit(run, folder, report or (lambda *_: None)))
            folder.finish(result)
    return result


@contextmanager
def _repeatable() -> Iterator[None]:
    """The caller's random numbers are left as they were."""
    with (
        _ONE_RUN_AT_A_TIME,
        torch.random.fork_rng(devices=range(torch.cuda.device_count())),
        repeatable_convolutions(),
    ):
        yield


def _fit(run: Prepared, folder: Run, report: Report) -> History:
    settings, recipe, split = run.settings, run.settings.recipe, run.split
    learner = run.learner()
    store = open_store(
        split.videos,
        recipe.max_snippets,
        settings.data.store,
        lambda done, total: report("Packing features", done, total),
    )
    held_out = np.zeros(len(split.videos), bool)
    if recipe.select == "val":
        held_out = hold_out(split.videos, split.violent, recipe.validation_share)
    usable = ~held_out & ~(split.violent & learner.normal_only)
    samples = np.flatnonzero(usable[store.video_of])
    batches = Batches(
        store,
        split.violent,
        samples,
        min(recipe.batch_size, -(-len(samples) // recipe.min_steps)),
        settings.device or "cpu",
        learner.takes_padding,
    )
    if not settings.init:
        some = _seed(settings.seed, 0).permutation(samples)[:_SAMPLES_FOR_SCALE]
        learner.initialise(batches.rows_of(some))
    history = _resume(learner, folder.path / STATE)

    for epoch in range(len(history.log) + 1, recipe.epochs + 1):
        started = time.perf_counter()
        row = {"epoch": epoch, **_train_epoch(learner, batches, epoch, folder, report)}
        if recipe.select == "val":
            row["validation"] = validation_ap(run, held_out)
        elif recipe.select == "test":
            row["test"] = headline_on_test(run)
        history.log.append(row | {"seconds": round(time.perf_counter() - started, 3)})
        figures = [each.get("validation", each.get("test", 0)) for each in history.log]
        if figures[-1] >= max(figures):
            history.best_epoch = epoch
            history.best_weights = {k: t.clone() for k, t in learner.module.state_dict().items()}
        _save(learner, history, folder.path / STATE)
        folder.write_log(history.log)
    learner.module.load_state_dict(history.best_weights)
    return history


def _train_epoch(
    learner: Learner, batches: Batches, epoch: int, folder: Run, report: Report
) -> dict[str, float]:
    sums: dict[str, float] = {}
    learner.module.train()
    for step, batch in enumerate(batches.shuffled(_seed(learner.seed, epoch)), 1):
        terms = {name: float(term) for name, term in learner.step(batch, epoch).items()}
        if not math.isfinite(terms["loss"]):
            raise TrainingError(
                f"{folder.path}: the loss is {terms['loss']} in epoch {epoch}, step {step}; "
                "lower `learning_rate=`, or check the scale of the features"
            )
        share = sum(len(chunk.labels) for chunk in batch) / len(batches.samples)
        sums = {name: sums.get(name, 0) + share * term for name, term in terms.items()}
        report("Training", (epoch - 1) * len(batches) + step, learner.recipe.epochs * len(batches))
    return sums


def _finish(run: Prepared, folder: Run, history: History) -> dict[str, Any]:
    for mode in run.detector.modes if run.split.test else ():
        scores = score_test_set(run, mode)
        save_scores(
            replace(
                scores, time=replace(scores.time, fps=scores.time.fps or run.settings.data.fps)
            ),
            folder.scores_path(mode),
        )
    save_checkpoint(folder.checkpoint, run.detector, run.blueprint)
    folder.write_log(history.log)
    plots.save_figure(plots.training_curve(history.log, history.best_epoch), folder.path / CURVE)
    return {
        "epoch": history.best_epoch,
        "selected_on_test": run.blueprint.selected_on_test,
        "loss": history.log[history.best_epoch - 1]["loss"],
        "training_videos": len(run.split.videos),
        "seconds": round(sum(row["seconds"] for row in history.log), 3),
        "notes": list(run.split.notes),
    }


def _seed(seed: int, epoch: int) -> np.random.Generator:
    """Each epoch has its own random numbers, so resuming needs no generator's state."""
    random = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(random.integers(2**63)))
    return random


def _save(learner: Learner, history: History, path: Path) -> None:
    if learner.resumable:
        parts = {"now": learner.module.state_dict(), "optimizer": learner.state()}
        if history.best_epoch < len(history.log):
            parts["best"] = history.best_weights
        tensors = {f"{part}/{k}": t for part, each in parts.items() for k, t in each.items()}
        save_tensors(path, tensors, {"log": history.log, "best_epoch": history.best_epoch})


def _resume(learner: Learner, path: Path) -> History:
    if not path.exists():
        return History()
    with naming(path):
        tensors, record = load_tensors(path)
    now, optimizer, best = (
        {key.partition("/")[2]: t for key, t in tensors.items() if key.startswith(f"{part}/")}
        for part in ("now", "optimizer", "best")
    )
    learner.module.load_state_dict(now)
    learner.restore(optimizer)
    return History(record["log"], record["best_epoch"], best or now)


def _context(run: Prepared) -> dict[str, Any]:
    return {
        "data": asdict(run.settings.data),
        "device": run.settings.device,
        "threads": torch.get_num_threads(),
        "versions": {
            "xdeval": __version__,
            "python": platform.python_version(),
            **{package: version(package) for package in ("numpy", "torch")},
        },
    }
