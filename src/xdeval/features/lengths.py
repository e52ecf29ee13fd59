"""Do the features' rows fit the benchmark's frame counts, and on which time grid?"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from xdeval.arrays import Flags, Integers
from xdeval.benchmark import Benchmark
from xdeval.features.problems import Problem
from xdeval.features.stored import StoredStream, StoredVideo
from xdeval.timebase import SEGMENTS, SNIPPET_FRAMES, Grid, TimeBase


def length_problems(
    videos: Sequence[StoredVideo], benchmark: Benchmark, stride: int | None
) -> list[Problem]:
    """A stride of None means 32 segments a video. Videos outside the benchmark are passed over."""
    TimeBase(stride=stride)
    by_stream: dict[str, dict[str, StoredStream]] = defaultdict(dict)
    known = set(benchmark.ids)
    for video in videos:
        for stored in video.streams if video.id in known else ():
            by_stream[stored.stream][video.id] = stored
    return [p for found in by_stream.values() for p in _stream_problems(found, benchmark, stride)]


def _stream_problems(
    by_video: dict[str, StoredStream], benchmark: Benchmark, stride: int | None
) -> list[Problem]:
    part = benchmark.only(by_video)
    rows = np.array([by_video[video].rows for video in part.ids])
    expected, problems = closest_grid(rows, part, [stride]), []
    if _fits(rows, expected).mean() <= 0.5:
        measured = max(1, round(float(np.median(part.frame_counts / rows))))
        nearest_power = 2 ** round(np.log2(measured))
        other = closest_grid(rows, part, [SNIPPET_FRAMES, None, nearest_power, measured])
        if _fits(rows, other).mean() > 0.5:
            option = f"`stride={other.time.stride}`"
            message = (
                f"is on another time grid: {describe_rows(other.time.stride)}, not "
                f"{describe_rows(stride)}. If the detector expects that, give {option}"
            )
            expected = other
            problems.append(Problem("time-grid", by_video[part.ids[0]].stream, None, message))
    for place in np.flatnonzero(~_fits(rows, expected)):
        message = (
            f"has {rows[place]:,} rows, and its {part.frame_counts[place]:,} frames need "
            f"{expected.counts[place]:,}; copy or extract it again"
        )
        problems.append(by_video[part.ids[place]].problem("wrong-length", message))
    return problems


def closest_grid(rows: Integers, benchmark: Benchmark, strides: Sequence[int | None]) -> Grid:
    """The first of the grids with these strides that fits best. An exact count weighs double."""
    grids = [grid for stride in strides for grid in benchmark.grids(TimeBase.of_stride(stride))]
    return max(grids, key=lambda grid: _fits(rows, grid).sum() + (rows == grid.counts).sum())


def describe_rows(stride: int | None) -> str:
    return TimeBase.of_stride(stride).describe("row")


def _fits(rows: Integers, grid: Grid) -> Flags:
    fits: Flags = abs(rows - grid.counts) <= 1 if grid.time.stride else rows == SEGMENTS
    return fits
