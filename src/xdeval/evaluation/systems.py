"""A system is a name and its aligned scores: one run, or one for each training seed."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xdeval.align import Options, Timeline, align
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.ids import join_key, video_name
from xdeval.errors import InputError, counted, first_repeat, naming
from xdeval.evaluation.results import Setting
from xdeval.runs import Run
from xdeval.version import __version__

TRAINED_ON_TEST = "It was TRAINED ON TEST VIDEOS, so these figures do not measure accuracy."
Systems = Mapping[str, Any] | Sequence[Any]


class Seeds:
    """Several training runs of one system, to be reported as their mean."""

    def __init__(self, *runs: Any) -> None:
        if not runs:
            raise InputError("Seeds needs the scores of at least one run")
        self.runs = runs


@dataclass(frozen=True, eq=False)
class System:
    name: str
    runs: tuple[Timeline, ...]

    @classmethod
    def load(cls, source: Any, options: Options, name: str | None = None) -> "System":
        sources = source.runs if isinstance(source, Seeds) else (source,)
        saved = [pair for each in sources for pair in saved_scores(each, options)]
        runs = tuple(align(*pair) for pair in saved)
        system = cls(name or default_name(sources[0]), runs)
        if len({(run.source.info.modality, run.source.info.mode) for run in runs}) > 1:
            raise InputError(f"the runs of {system.name} differ in modality or mode; split them")
        return on_common_videos([system], partial=saved[0][1].partial)[0]

    @property
    def benchmark(self) -> Benchmark:
        return self.runs[0].benchmark

    def under(self, protocol: str) -> "System":
        return replace(self, runs=tuple(run.under(protocol) for run in self.runs))

    def described(self, **info: Any) -> "System":
        """The same scores with their modality, mode or other information set."""
        sources = [replace(run.source, info=replace(run.source.info, **info)) for run in self.runs]
        return replace(self, runs=tuple(Timeline(self.benchmark, source) for source in sources))

    @property
    def setting(self) -> Setting:
        benchmark, first = self.benchmark, self.runs[0]
        smooth = first.source.decisions.smooth
        trained_on_test = any(run.source.info.trained_on_test for run in self.runs)
        selected_on_test = any(run.source.info.selected_on_test for run in self.runs)
        synthetic = any(run.source.info.synthetic for run in self.runs)
        notes = [note for run in self.runs for note in run.source.decisions.notes]
        notes += [TRAINED_ON_TEST] * trained_on_test
        signed = {
            "benchmark": benchmark.name,
            "protocol": benchmark.protocol.name,
            "labels": benchmark.digest,
            "lengths": benchmark.lengths == "from the scores" and "from-scores",
            "subset": benchmark.subset_of and f"{len(benchmark.ids)}/{benchmark.subset_of}",
            "align": "+".join(_distinct(run.signature for run in self.runs)),
            "smooth": smooth and f"{smooth:g}",
            "seeds": len(self.runs) > 1 and len(self.runs),
            "selected": selected_on_test and "on-test",
            "trained": trained_on_test and "on-test",
            "data": synthetic and "synthetic",
            "xdeval": __version__,
        }
        return Setting(
            name=self.name,
            benchmark=benchmark.name,
            protocol=benchmark.protocol.name,
            subset_of=benchmark.subset_of,
            alignment=" / ".join(_distinct(run.describe() for run in self.runs)),
            smooth=smooth,
            modality=first.source.info.modality,
            mode=first.source.info.mode,
            selected_on_test=selected_on_test,
            trained_on_test=trained_on_test,
            synthetic=synthetic,
            signature="|".join(f"{key}:{value}" for key, value in signed.items() if value),
            notes=_distinct([*benchmark.notes, *notes]),
        )


def load_systems(sources: Systems, options: Options) -> list[System]:
    """Systems on the same videos and frames. A list is named after its files."""
    if isinstance(sources, str | os.PathLike) or not sources:
        raise InputError("give a list of score files, or a mapping of names to scores")
    if not isinstance(sources, Mapping):
        sources = dict(zip(default_names(sources), sources, strict=True))
    systems = []
    for name, source in sources.items():
        with nullcontext() if isinstance(source, str | os.PathLike) else naming(name):
            systems.append(System.load(source, options, str(name)))
    return on_common_videos(systems, partial=options.partial)


def on_common_videos(systems: list[System], *, partial: bool) -> list[System]:
    runs = [(system.name, run) for system in systems for run in system.runs]
    common = set.intersection(*(set(map(join_key, run.benchmark.ids)) for _, run in runs))
    if partial and any(len(run.benchmark.ids) > len(common) for _, run in runs):
        if not common:
            raise InputError("the systems have no video in common; score them on the same ones")
        systems = [
            replace(system, runs=tuple(run.only(common) for run in system.runs))
            for system in systems
        ]
        return on_common_videos(systems, partial=False)
    first_name, first = runs[0]
    for name, run in runs:
        if run.benchmark.digest != first.benchmark.digest:
            raise InputError(
                f"{name} covers {_extent(run)} and {first_name} {_extent(first)}; give "
                "`partial=True` if their videos differ, or add a `frames` column to the labels "
                "if their lengths do"
            )
    return systems


def saved_scores(source: Any, options: Options) -> list[tuple[Any, Options]]:
    """Scores with how to read them: those of each seed of a run folder, or the source itself."""
    runs = Run.find(source)
    return [(run.scores(options.mode), run.options(options)) for run in runs] or [(source, options)]


def default_name(source: Any) -> str:
    return (
        video_name(os.path.abspath(source)) if isinstance(source, str | os.PathLike) else "scores"
    )


def default_names(sources: Sequence[Any]) -> list[str]:
    """File names, with as much of each path as tells them apart."""
    names = [default_name(source) for source in sources]
    if first_repeat(names) and all(isinstance(source, str | os.PathLike) for source in sources):
        paths = [Path(os.path.abspath(source)) for source in sources]
        shared = os.path.commonpath([path.parent for path in paths])
        names = [path.relative_to(shared).as_posix() for path in paths]
    return [
        f"{name} ({names[:at].count(name) + 1})" if name in names[:at] else name
        for at, name in enumerate(names)
    ]


def _extent(run: Timeline) -> str:
    benchmark = run.benchmark
    return f"{counted(len(benchmark.ids), 'video')} of {benchmark.first_frames[-1]:,} frames"


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))
