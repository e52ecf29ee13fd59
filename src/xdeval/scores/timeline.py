"""Scores laid over a benchmark's frames: what every metric, table and plot starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xdeval.arrays import Array, Flags, Integers
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.grids import Grid
from xdeval.metrics.curves import Curve, curve


@dataclass(frozen=True, eq=False)
class Timeline:
    """Score i covers the pooled frames from edges[i] up to edges[i + 1], all in one video."""

    benchmark: Benchmark
    scores: Array
    edges: Integers

    @classmethod
    def lay(cls, benchmark: Benchmark, grid: Grid, videos: Sequence[Array]) -> "Timeline":
        joined = np.concatenate(videos)
        # Runs of one value become one item, so per-frame scores cost what their snippets do.
        new_run = np.ones(len(joined), bool)
        np.not_equal(joined[1:], joined[:-1], out=new_run[1:])
        new_run[np.cumsum(grid.counts)[:-1]] = True
        kept, edges = grid.lay_over(
            benchmark.frame_counts, benchmark.first_frames, np.flatnonzero(new_run)
        )
        return cls(benchmark, joined[kept], edges)

    @cached_property
    def frames(self) -> Integers:
        return np.diff(self.edges)

    @cached_property
    def positives(self) -> Integers:
        return self.benchmark.positives_between(self.edges)

    @cached_property
    def first_items(self) -> Integers:
        """Where each video's scores start, and then their number."""
        return np.searchsorted(self.edges, self.benchmark.first_frames)

    @cached_property
    def video_of(self) -> Integers:
        return np.repeat(np.arange(len(self.benchmark.ids)), np.diff(self.first_items))

    @cached_property
    def starts_video(self) -> Flags:
        return np.diff(self.video_of, prepend=-1) > 0

    @property
    def video_means(self) -> Array:
        firsts = self.first_items[:-1]
        # Measured from each video's first score, so that a constant video keeps its exact value.
        base = self.scores[firsts].astype(float)
        sums = np.add.reduceat((self.scores - base[self.video_of]) * self.frames, firsts)
        means: Array = base + sums / self.benchmark.scored_frames
        return means

    @property
    def is_probability(self) -> bool:
        return bool(self.scores.min() >= -1e-6 and self.scores.max() <= 1 + 1e-6)

    def curve(self, videos: Flags | None = None) -> Curve:
        kept = slice(None) if videos is None else videos[self.video_of]
        return curve(self.scores[kept], self.positives[kept], self.frames[kept])

    def video(self, index: int) -> tuple[Array, Integers]:
        """One video's scores, and their edges in its own frames."""
        first, stop = self.first_items[index : index + 2]
        return self.scores[first:stop], self.edges[first : stop + 1] - self.edges[first]
