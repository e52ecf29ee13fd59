"""Decide, once for the whole set, how many frames each score stands for."""

from collections.abc import Mapping

import numpy as np

from xdeval.arrays import Integers
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.catalog import SNIPPET_FRAMES
from xdeval.benchmark.grids import SEGMENTS, Grid, explain_total
from xdeval.benchmark.ids import join_key
from xdeval.benchmark.labels import Annotations
from xdeval.errors import InputError, counted

_ENOUGH_VIDEOS = 20


def choose_grid(
    counts: Integers, benchmark: Benchmark, stride: int | None, *, from_spans: bool = False
) -> Grid:
    """The one grid that fits every video."""
    grids = benchmark.grids(stride)
    for grid in grids:
        if (grid.counts == counts).all():
            return grid
    if from_spans and stride:
        # Spans say where each score lies, so they need only reach the last snippet.
        slack = np.abs(counts * stride - benchmark.frame_counts)
        if (slack <= max(stride, SNIPPET_FRAMES)).all():
            return Grid(stride, "as many as the spans cover in", counts)
    nearest = max(grids, key=lambda grid: (grid.counts == counts).sum())
    wrong = np.flatnonzero(nearest.counts != counts)
    first = wrong[0]
    if len(wrong) > len(counts) / 2:
        hint = explain_total(int(counts.sum()), benchmark.grids(), int(benchmark.first_frames[-1]))
    else:
        hint = "The other videos fit that rule; score the odd ones again"
    raise InputError(
        f"{benchmark.ids[first]} has {counts[first]:,} scores, but its "
        f"{benchmark.frame_counts[first]:,} frames need {nearest.counts[first]:,} ({nearest}); "
        f"the length is wrong in {counted(len(wrong), 'video')} of {len(counts):,}. {hint}"
    )


def stride_from_events(counts: Mapping[str, int], labels: Annotations) -> int:
    """With no frame counts to go by, see how far the labelled events reach into the scores."""
    reaches = [
        max(event.end for event in video.events) / count
        for name, count in counts.items()
        if (video := labels.videos.get(join_key(name))) and video.events
    ]
    reach, many = max(reaches, default=SNIPPET_FRAMES), len(reaches) >= _ENOUGH_VIDEOS
    if len(counts) > 2 and set(counts.values()) == {SEGMENTS}:
        doubt = f"every video has {SEGMENTS} scores, which could be segments or snippets"
    elif reach <= 1.1 and many:
        return 1
    elif reach <= 1.1:
        doubt = "the labels fit one score a frame as well as one a snippet"
    elif many and reach < 0.55 * SNIPPET_FRAMES:
        doubt = f"the labels suggest about {reach:.0f} frames to a score"
    else:
        return SNIPPET_FRAMES
    raise InputError(f"{doubt}; give --stride, or add a `frames` column to the labels")
