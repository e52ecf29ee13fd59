"""A detector, its mode and its videos, all checked before any scoring starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from xdeval.arrays import Array
from xdeval.benchmark import Benchmark, load_benchmark
from xdeval.benchmark.catalog import SNIPPET_FRAMES, XD_FPS
from xdeval.benchmark.grids import require_stride
from xdeval.detectors import Detector, Mode, Precision, Scorer, load_detector
from xdeval.errors import InputError
from xdeval.features import FeatureIndex, Sources, StoredVideo, find_features, select_videos
from xdeval.features.lengths import closest_grid, part_with
from xdeval.features.provenance import is_resampled, require_same_weights
from xdeval.files import PathLike
from xdeval.scores import ScoreSet

# Over 18 hours at 24 fps. The time of an offline run grows with the square of the length.
MAX_OFFLINE_SNIPPETS = 100_000


class Settings(TypedDict, total=False):
    """The options of `plan_run`, which runs and audits share."""

    benchmark: Benchmark | str | None
    mode: Mode | None
    window: int | None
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
            counts = closest_grid(counts, self.benchmark, [self.stride]).counts
        values = {
            video.id: scores[video.id].take(np.arange(count), mode="clip")
            for video, count in zip(self.videos, counts, strict=True)
        }
        info, fps = self.detector.info(self.mode), XD_FPS if self.resampled else None
        return ScoreSet(values, self.stride, info, fps, self.resampled)


def plan_run(
    detector: Detector | PathLike,
    features: Sources | FeatureIndex,
    *,
    benchmark: Benchmark | str | None = "xd-violence",
    mode: Mode | None = None,
    window: int | None = None,
    stride: int | None = SNIPPET_FRAMES,
    partial: bool = False,
    device: str | None = None,
    precision: Precision = "float32",
) -> Plan:
    require_stride(stride)
    index = find_features(features)
    benchmark = load_benchmark(benchmark) if isinstance(benchmark, str) else benchmark
    detector = load_detector(detector)
    scorer = detector.scorer(mode, window=window, device=device, precision=precision)
    mode = detector.choose_mode(mode, window)
    videos = select_videos(
        index, detector.streams, benchmark=benchmark, stride=stride, partial=partial
    )
    require_same_weights(detector.name, detector.recipes, videos)
    longest = max(videos, key=lambda video: video.snippets)
    if mode == "offline" and longest.snippets > MAX_OFFLINE_SNIPPETS:
        raise InputError(
            f"{longest.id}: has {longest.snippets:,} snippets, over the offline limit of "
            f"{MAX_OFFLINE_SNIPPETS:,}; cut it into parts, or run online"
        )
    if benchmark:
        benchmark = part_with(benchmark, {video.id for video in videos})
    return Plan(
        detector,
        mode,
        scorer,
        videos,
        benchmark,
        stride,
        is_resampled(index, detector.streams, stride),
    )
