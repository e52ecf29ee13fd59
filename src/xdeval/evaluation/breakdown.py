"""Where a figure comes from: slices of the test set, references, and other protocols."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from xdeval.align import Keywords, Options, Timeline
from xdeval.arrays import Flags
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.ids import codes_of, is_youtube, source_of
from xdeval.benchmark.loading import training_ids
from xdeval.evaluation.measuring import RESAMPLES, Resampling, measure
from xdeval.evaluation.results import Figures, Setting
from xdeval.evaluation.systems import System

FALSE_ALARM_THRESHOLD = 0.5

VIDEOS = "Videos"
CLASS = "Class videos alone"
CLASS_WITH_NORMAL = "Class and normal videos"
REFERENCE = "References"
PROTOCOL = "Protocols"
VIDEO_MEAN = "each video's mean score"


@dataclass(frozen=True, kw_only=True)
class Slice(Figures):
    group: str
    name: str


@dataclass(frozen=True, kw_only=True)
class Breakdown(Setting):
    slices: tuple[Slice, ...]
    classification_ap: float
    """The AP left when every frame gets its video's mean score."""
    localisation_ap: float
    """What the scores' course within videos adds to that."""
    false_alarm_rate: float | None
    """Percent of normal videos' frames at 0.5 or more. None unless scores lie in [0, 1]."""

    def slice(self, group: str, name: str) -> Slice | None:
        return next((s for s in self.slices if (s.group, s.name) == (group, name)), None)


def breakdown(
    scores: Any,
    *,
    resamples: int = RESAMPLES,
    resample_by: str = "source",
    seed: int = 0,
    **options: Unpack[Keywords],
) -> Breakdown:
    """The metrics by class, origin and protocol. Arguments are as for `evaluate`."""
    system = System.load(scores, Options(**options))
    return break_down(system, Resampling(system.benchmark, resamples, resample_by, seed))


def break_down(system: System, resampling: Resampling) -> Breakdown:
    benchmark, runs = system.benchmark, system.runs

    def row(group: str, name: str, timelines: Sequence[Timeline]) -> Slice:
        return Slice(group=group, name=name, **vars(measure(timelines, resampling).figures))

    slices = measure_slices(system, resampling, (VIDEOS, CLASS, CLASS_WITH_NORMAL))
    video_mean = row(
        REFERENCE, VIDEO_MEAN, [Timeline.per_video(benchmark, run.video_means) for run in runs]
    )
    slices += [
        video_mean,
        row(REFERENCE, "perfect video labels", [Timeline.per_video(benchmark, benchmark.violent)]),
        row(REFERENCE, "a constant", [Timeline.per_video(benchmark, np.zeros(len(benchmark.ids)))]),
    ]
    for protocol in benchmark.dataset.protocols:
        if protocol == benchmark.protocol.name:
            slices.append(replace(slices[0], group=PROTOCOL, name=protocol))
        elif benchmark.lengths != "from the scores":
            slices.append(row(PROTOCOL, protocol, system.under(protocol).runs))
    return Breakdown(
        **vars(system.setting),
        slices=tuple(slices),
        classification_ap=video_mean.ap,
        localisation_ap=slices[0].ap - video_mean.ap,
        false_alarm_rate=_false_alarm_rate(runs),
    )


def measure_slices(system: System, resampling: Resampling, groups: Container[str]) -> list[Slice]:
    """Those slices of the videos in these groups that have a violent frame."""
    benchmark, runs = system.benchmark, system.runs
    has_positives = np.isin(np.arange(len(benchmark.ids)), benchmark.intervals[:, 0])
    return [
        Slice(group=group, name=name, **vars(measure(runs, resampling, videos).figures))
        for group, name, videos in _video_slices(benchmark)
        if group in groups and (videos & has_positives).any()
    ]


def _video_slices(benchmark: Benchmark) -> Iterator[tuple[str, str, Flags]]:
    ids, violent = benchmark.ids, benchmark.violent
    yield VIDEOS, "all", np.ones(len(ids), bool)
    yield VIDEOS, "violent only", violent
    if all(map(codes_of, ids)):
        youtube = np.array([is_youtube(video) for video in ids])
        yield VIDEOS, "film", ~youtube
        yield VIDEOS, "YouTube", youtube
    if benchmark.is_pinned:
        trained_on = set(map(source_of, training_ids(benchmark.dataset)))
        if (seen := np.array([source_of(video) in trained_on for video in ids])).any():
            yield VIDEOS, "seen sources", seen
            yield VIDEOS, "unseen sources", ~seen
    classes = class_slices(benchmark)
    for name, videos in classes.items():
        yield CLASS, name, videos
    for name, videos in classes.items():
        yield CLASS_WITH_NORMAL, name, videos | ~violent


def class_slices(benchmark: Benchmark) -> dict[str, Flags]:
    carried = [video.classes for video in benchmark.videos]
    names = benchmark.dataset.class_names
    return {
        f"{code} {names.get(code, '')}".strip(): np.array([code in codes for codes in carried])
        for code in sorted(set().union(*carried))
    }


def _false_alarm_rate(runs: Sequence[Timeline]) -> float | None:
    if runs[0].benchmark.violent.all() or not all(run.is_probability for run in runs):
        return None
    shares = []
    for run in runs:
        frames = run.frames * ~run.benchmark.violent[run.video_of]
        shares.append(frames[run.scores >= FALSE_ALARM_THRESHOLD].sum() / frames.sum())
    return float(100 * np.mean(shares))
