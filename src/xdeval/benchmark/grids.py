"""The ways in which people divide a video's frames among its scores."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from xdeval.arrays import Integers
from xdeval.benchmark.catalog import SNIPPET_FRAMES, Dataset
from xdeval.errors import InputError

SEGMENTS = 32


@dataclass(frozen=True, eq=False)
class Grid:
    stride: int | None
    """Frames to a score, or None for 32 equal segments a video."""
    rule: str
    counts: Integers
    """Scores in each video."""

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def __str__(self) -> str:
        return describe_unit(self.stride) + (f", {self.rule} a video" if self.stride else "")

    def lay_over(
        self, frame_counts: Integers, first_frames: Integers, places: Integers | None = None
    ) -> tuple[Integers, Integers]:
        """The places of the joined scores that cover a scored frame, and the edges between them.

        Each score lasts until the next of `places` (by default, all) or the end of its video.
        """
        places = np.arange(self.total) if places is None else places
        firsts = np.append(0, np.cumsum(self.counts))
        sizes = np.diff(np.searchsorted(places, firsts))
        within = places - np.repeat(firsts[:-1], sizes)
        if self.stride:
            starts = within * self.stride
        else:  # Frame i takes segment floor(32 * i / n).
            starts = -(-within * np.repeat(frame_counts, sizes) // SEGMENTS)
        starts += np.repeat(first_frames[:-1], sizes)
        np.minimum(starts, np.repeat(first_frames[1:], sizes), out=starts)
        covers = np.diff(starts, append=first_frames[-1]) > 0
        return places[covers], np.append(starts[covers], first_frames[-1])


def require_stride(stride: int | None) -> None:
    if stride is not None and not (isinstance(stride, Integral) and 1 <= stride < 2**31):
        raise InputError(f"--stride must be whole, and at least 1 frame, not {stride}")


def describe_unit(stride: int | None) -> str:
    if stride is None:
        return f"{SEGMENTS} segments a video"
    return "one score a frame" if stride == 1 else f"one score per {stride} frames"


def grids_for(
    dataset: Dataset, ids: tuple[str, ...], frame_counts: Integers, *, stride: int | None = None
) -> list[Grid]:
    """Every grid with this stride. Without one: snippets, frames and segments."""
    if stride is None:
        return [
            *grids_for(dataset, ids, frame_counts, stride=SNIPPET_FRAMES),
            *grids_for(dataset, ids, frame_counts, stride=1),
            Grid(None, "", np.full(len(ids), SEGMENTS)),
        ]
    block = SNIPPET_FRAMES if stride == 1 else stride
    blocks = {
        f"(n-1)//{block}": np.maximum((frame_counts - 1) // block, 1),
        f"n//{block}": np.maximum(frame_counts // block, 1),
        f"ceil(n/{block})": -(-frame_counts // block),
    }
    if stride == 1:
        counts = {"n": frame_counts} | {
            f"{block}*({rule})": n * block for rule, n in blocks.items()
        }
    else:
        counts = blocks
    for protocol in dataset.protocols.values():
        if protocol.frame_step % stride == 0:
            scored = protocol.scored_frames(ids, frame_counts)
            counts[f"the {protocol.name} count"] = scored // stride
    return [Grid(stride, rule, count) for rule, count in counts.items()]


def explain_total(total: int, grids: list[Grid], frames: int) -> str:
    """What a flat vector's length suggests, when it fits none of the allowed grids."""
    for grid in grids:
        if total == grid.total:
            return f"That is {grid}; `xdeval eval` and xdeval.evaluate read that without a stride"
        for crops in (5, 10):
            if total == crops * grid.total:
                return f"That is {crops} crops of {grid}; average the crops of each video"
        if total == SNIPPET_FRAMES * grid.total:
            return f"That is {grid}, each repeated 16 times; leave the repeat out"
    if 1.5 < (stride := frames / total) < 513 and abs(stride / round(stride) - 1) < 0.02:
        if round(stride) != SNIPPET_FRAMES:
            return f"That is about one score per {round(stride)} frames; if so, give --stride"
        return "Some videos are missing or have extra rows; save by video id to see which"
    return "Check --benchmark, name a subset with --list, or save the scores by video id"
