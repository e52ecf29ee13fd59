"""Scores that have been joined with a benchmark, and what was decided on the way."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from xdeval.arrays import Array, require_finite
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.grids import Grid
from xdeval.benchmark.ids import join_key
from xdeval.benchmark.order import ORDER_TITLES
from xdeval.errors import InputError, counted, naming
from xdeval.scores.score_set import ScoreSet, SystemInfo
from xdeval.scores.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Aligned:
    """Each video's scores as they were saved, and how they meet the benchmark's frames."""

    benchmark: Benchmark
    values: Mapping[str, Array]
    grid: Grid
    joined_by: str
    """How videos were told apart: by id, by index, or by a flat vector's order."""
    crops: int = 1
    notes: tuple[str, ...] = ()
    info: SystemInfo = field(default_factory=SystemInfo)
    smooth: float = 0
    resampled: bool = False

    @cached_property
    def timeline(self) -> Timeline:
        videos = [self.values[video] for video in self.benchmark.ids]
        if self.smooth:
            from scipy.ndimage import gaussian_filter1d

            videos = [gaussian_filter1d(video.astype(float), self.smooth) for video in videos]
        return Timeline.lay(self.benchmark, self.grid, videos)

    @property
    def score_set(self) -> ScoreSet:
        values = {video: self.values[video] for video in self.benchmark.ids}
        grids = self.benchmark.grids(self.grid.stride)
        if not any((grid.counts == self.grid.counts).all() for grid in grids):
            # Spans can end raggedly. Cover every frame, as the protocols would.
            whole = max(grids, key=lambda grid: grid.total).counts
            values = {
                video: scores.take(np.arange(count), mode="clip")
                for (video, scores), count in zip(values.items(), whole, strict=True)
            }
        return ScoreSet(values, self.grid.stride, self.info, self.benchmark.fps, self.resampled)

    def under(self, protocol: str) -> "Aligned":
        return replace(self, benchmark=self.benchmark.under(protocol))

    def only(self, keys: Container[str]) -> "Aligned":
        kept = [at for at, video in enumerate(self.benchmark.ids) if join_key(video) in keys]
        grid = replace(self.grid, counts=self.grid.counts[kept])
        return replace(self, benchmark=self.benchmark.subset(kept), grid=grid)

    def describe(self) -> str:
        parts = [str(self.grid), ORDER_TITLES.get(self.joined_by) or f"joined by {self.joined_by}"]
        if self.crops > 1:
            parts.append(f"mean of {self.crops} crops")
        if self.smooth:
            parts.append(f"smoothed with sigma {self.smooth:g}")
        if self.grid.stride:
            covered, scored = self.grid.counts * self.grid.stride, self.benchmark.scored_frames
            if held := int(np.maximum(scored - covered, 0).sum()):
                parts.append(f"last scores held over {held:,} frames")
            if unused := int((np.maximum(covered - scored, 0) // self.grid.stride).sum()):
                parts.append(f"{counted(unused, 'score')} past the protocol's last frames unused")
        return "; ".join(parts)


def require_usable(values: Mapping[str, Array]) -> None:
    for name, scores in values.items():
        with naming(name):
            if scores.size == 0:
                raise InputError("has no scores; score it again")
            require_finite(scores)
