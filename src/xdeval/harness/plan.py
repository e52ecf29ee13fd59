"""A detector, its mode and its videos, all checked before any scoring starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from xdeval.arrays import Array
from xdeval.benchmark import Benchmark
from xdeval.benchmark.loading import LabelChoice, LabelKeywords
from xdeval.detectors import Detector, Mode, Precision, Scorer, load_detector
from xdeval.errors import InputError
from xdeval.features import FeatureIndex, Sources, StoredVideo, find_features, select_videos
from xdeval.features.provenance import require_same_weights, time_of
from xdeval.features.selection import closest_grid
from xdeval.files import PathLike
from xdeval.runs import Run
from xdeval.scores import ScoreSet
from xdeval.timebase import EXTRACTED, SNIPPET_FRAMES, TimeBase

# Over 18 hours at 24 fps. The time of an offline run grows with the square of the length.
MAX_OFFLINE_SNIPPETS = 100_000


class Settings(LabelKeywords, total=False):
    """The options of `plan_run`, which runs and audits share."""

    benchmark: Benchmark | str | None
    mode: Mode | None
    window: int | None
    streams: Mapping[str, int] | None
    stride: int | None
    partial: bool
    device: str | None


@dataclass(frozen=True)
class Plan:
    detector: Detector
    mode: Mode
    scorer: Scorer
    videos: list[StoredVideo]
    benchmark: Benchmark | None
    """Cut down to `videos`."""
    stride: int | None
    resampled: bool
    """`xdeval extract` made the features, so their rows count frames at its rate."""

    def score_set(self, scores: Mapping[str, Array]) -> ScoreSet:
        """Where a stream was a row long or short, the last score is cut or held."""
        counts = np.array([video.snippets for video in self.videos])
        if self.benchmark:
            counts = closest_grid(counts, self.benchmark, [TimeBase.of_stride(self.stride)]).counts
        values = {
            video.id: scores[video.id].take(np.arange(count), mode="clip")
            for video, count in zip(self.videos, counts, strict=True)
        }
        time = EXTRACTED if self.resampled else TimeBase.of_stride(self.stride)
        return ScoreSet(values, time=time, info=self.detector.info(self.mode))


def plan_run(
    detector: Detector | PathLike,
    features: Sources | FeatureIndex,
    *,
    mode: Mode | None = None,
    window: int | None = None,
    streams: Mapping[str, int] | None = None,
    partial: bool = False,
    device: str | None = None,
    precision: Precision = "float32",
    **given: Any,
) -> Plan:
    """A run folder brings its own labels and stride, in all that is not `given`."""
    run = next(iter(Run.find(detector)), None)
    stride = TimeBase.of_stride(
        given.pop("stride", run.time.stride if run else SNIPPET_FRAMES)
    ).stride
    benchmark = _test_set(run, given)
    index = find_features(features)
    detector = load_detector(detector, streams=streams)
    scorer = detector.scorer(mode, window=window, device=device, precision=precision)
    mode = detector.choose_mode(mode, window)
    videos = select_videos(
        index,
        detector.streams,
        benchmark=benchmark,
        time=TimeBase.of_stride(stride),
        partial=partial,
    )
    require_same_weights(detector.name, detector.specs, videos)
    longest = max(videos, key=lambda video: video.snippets)
    if mode == "offline" and longest.snippets > MAX_OFFLINE_SNIPPETS:
        raise InputError(
            f"{longest.id}: has {longest.snippets:,} snippets, over the offline limit of "
            f"{MAX_OFFLINE_SNIPPETS:,}; cut it into parts, or run online"
        )
    if benchmark:
        benchmark = benchmark.only({video.id for video in videos})
    return Plan(
        detector,
        mode,
        scorer,
        videos,
        benchmark,
        stride,
        time_of(index, detector.streams, TimeBase.of_stride(stride)).resampled,
    )


def _test_set(run: Run | None, given: Mapping[str, Any]) -> Benchmark | None:
    choice = LabelChoice(**given)
    if choice.fps is not None and not choice.annotations:
        raise InputError("`fps=` is the rate of your own labels; give `annotations=` too")
    if given.get("benchmark", "") is not None:
        return run.benchmark(choice) if run else Benchmark.of(choice.load())
    if choice.annotations:
        raise InputError("`benchmark=None` uses no labels; leave out that or `annotations=`")
    return None
