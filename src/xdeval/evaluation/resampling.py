"""Which videos are resampled together, and how often."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xdeval.arrays import Flags, Floats, Integers
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.ids import source_of
from xdeval.errors import InputError, choose
from xdeval.metrics.bootstrap import draw_weights, resample
from xdeval.metrics.curves import Metric
from xdeval.scores.timeline import Timeline

RESAMPLES = 1000
MAX_RESAMPLES = 100_000
FEW_GROUPS = 30


@dataclass(frozen=True, eq=False)
class Resampling:
    """One set of draws, shared by every system and slice so that differences are paired."""

    benchmark: Benchmark
    resamples: int = RESAMPLES
    by: str = "source"
    seed: int = 0

    def __post_init__(self) -> None:
        choose("resampling unit", self.by, dict.fromkeys(["source", "video"]))
        if not (self.resamples == 0 or 100 <= self.resamples <= MAX_RESAMPLES):
            raise InputError(f"--resamples must be 0, or from 100 to {MAX_RESAMPLES:,}")
        if self.seed < 0:
            raise InputError("--seed must be 0 or more")

    @cached_property
    def group_of_video(self) -> Integers:
        ids = self.benchmark.ids
        if self.by == "video":
            return np.arange(len(ids))
        return np.unique([source_of(video) for video in ids], return_inverse=True)[1]

    @property
    def groups(self) -> int:
        return int(self.group_of_video.max()) + 1

    @cached_property
    def weights(self) -> Integers:
        return draw_weights(self.groups, self.resamples, self.seed)

    def draws(self, timeline: Timeline, videos: Flags | None = None) -> dict[Metric, Floats]:
        """Each metric in each resample. Empty when there is nothing to resample."""
        kept = slice(None) if videos is None else videos[timeline.video_of]
        if not self.resamples:
            return {}
        groups = self.group_of_video[timeline.video_of[kept]]
        if groups.min() == groups.max():
            return {}
        items = timeline.scores[kept], timeline.positives[kept], timeline.frames[kept]
        return resample(*items, groups, self.weights)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.resamples and self.groups == 1:
            return (f"There is one {self.by} only, so there is no interval.",)
        if self.resamples and self.groups < FEW_GROUPS:
            return (f"With only {self.groups} {self.by}s, the intervals are rough.",)
        return ()
