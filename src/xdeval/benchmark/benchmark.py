"""A test set under one protocol: its videos, the frames scored, and which are violent."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from xdeval.arrays import Array, Flags, Integers, require_finite
from xdeval.benchmark.catalog import SNIPPET_FRAMES, Dataset, Protocol
from xdeval.benchmark.grids import Grid, explain_total, grids_for
from xdeval.benchmark.ids import codes_of, join_key
from xdeval.benchmark.labels import Event
from xdeval.benchmark.order import OrderCheck, known_orders
from xdeval.errors import InputError, choose, naming
from xdeval.metrics.curves import as_vector, curve


@dataclass(frozen=True)
class Video:
    id: str
    frame_count: int
    events: tuple[Event, ...]
    """As annotated: the protocol says how to read their ends."""
    annotation_place: int
    fps: float | None
    """None where nothing gave the rate of the user's own video."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The codes in an XD-Violence id, or else the classes of the events."""
        kinds = (kind.strip() for event in self.events for kind in event.kind.split(",") if kind)
        return (codes_of(self.id) or tuple(dict.fromkeys(kinds))) if self.events else ()


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """Frames are numbered through all videos, joined in the official order."""

    dataset: Dataset
    protocol: Protocol
    videos: tuple[Video, ...]
    origin: Literal["pinned", "own labels", "own labels, lengths from the scores"] = "pinned"
    events_in_seconds: bool = False
    subset_of: int | None = None
    """The number of videos in the whole set, when this is only part of it."""

    def __repr__(self) -> str:
        return f"<Benchmark {self.name}, {self.protocol.name} protocol, {len(self.ids)} videos>"

    @property
    def name(self) -> str:
        return self.dataset.name if self.origin == "pinned" else "custom"

    @property
    def title(self) -> str:
        return self.dataset.title if self.origin == "pinned" else "Custom labels"

    @property
    def lengths_from_scores(self) -> bool:
        return self.origin == "own labels, lengths from the scores"

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return tuple(video.id for video in self.videos)

    @cached_property
    def frame_counts(self) -> Integers:
        return np.array([video.frame_count for video in self.videos])

    @cached_property
    def fps(self) -> float | None:
        """The frame rate, if all the videos are known to have the same."""
        rates = {video.fps for video in self.videos}
        return rates.pop() if len(rates) == 1 else None

    @cached_property
    def violent(self) -> Flags:
        return np.array([bool(video.events) for video in self.videos])

    @cached_property
    def scored_frames(self) -> Integers:
        if self.lengths_from_scores:
            return self.frame_counts
        return self.protocol.scored_frames(self.ids, self.frame_counts)

    @cached_property
    def first_frames(self) -> Integers:
        """Where each video starts, and then the total."""
        return np.append(0, np.cumsum(self.scored_frames))

    @property
    def event_shift(self) -> tuple[int, int]:
        return (0, 0) if self.events_in_seconds else self.protocol.shift

    @cached_property
    def intervals(self) -> Integers:
        """Rows of (video, start, end) within each video, clipped, with overlaps merged."""
        start_shift, end_shift = self.event_shift
        rows: list[list[int]] = []
        for index, frames in enumerate(self.scored_frames.tolist()):
            for event in sorted(self.videos[index].events, key=lambda event: event.start):
                start, end = max(event.start + start_shift, 0), min(event.end + end_shift, frames)
                if rows and rows[-1][0] == index and start < rows[-1][2]:
                    rows[-1][2] = max(rows[-1][2], end)
                elif start < end:
                    rows.append([index, start, end])
        return np.array(rows, np.int64).reshape(-1, 3)

    @cached_property
    def pooled_intervals(self) -> Integers:
        """Rows of (start, end) in frames numbered through all videos."""
        return np.array(self.intervals[:, 1:] + self.first_frames[self.intervals[:, :1]], np.int64)

    @cached_property
    def digest(self) -> str:
        """Changes with any video, frame count or label."""
        numbers = np.append(self.scored_frames, self.intervals).astype("<i8")
        keys = " ".join(map(join_key, self.ids))
        return hashlib.sha256(keys.encode() + numbers.tobytes()).hexdigest()[:12]

    @cached_property
    def orders(self) -> dict[str, Integers]:
        places = np.array([video.annotation_place for video in self.videos])
        return known_orders(self.ids, self.violent, places)

    def grids(self, stride: int | None = None) -> list[Grid]:
        if self.lengths_from_scores:
            step = stride or SNIPPET_FRAMES
            return [Grid(step, "as many as saved for", -(-self.frame_counts // step))]
        return grids_for(self.dataset, self.ids, self.frame_counts, stride=stride)

    def under(self, protocol: str) -> "Benchmark":
        kind = f"{self.dataset.name} protocol"
        return replace(self, protocol=choose(kind, protocol, self.dataset.protocols))

    def subset(self, indices: Iterable[int]) -> "Benchmark":
        videos = tuple(self.videos[index] for index in sorted(indices))
        if len(videos) == len(self.videos):
            return self
        return replace(self, videos=videos, subset_of=self.subset_of or len(self.videos))

    def positives_between(self, edges: Integers) -> Integers:
        """The number of violent frames between each edge and the next."""
        bounds = np.append(0, self.pooled_intervals)
        before = np.append(0, np.cumsum(np.diff(bounds) * (np.arange(len(bounds) - 1) % 2)))
        so_far: Integers = np.rint(np.interp(edges, bounds, before)).astype(np.int64)
        return so_far[1:] - so_far[:-1]

    def frame_labels(self) -> Array:
        """One float32 a frame, as in the field's gt.npy."""
        labels = np.zeros(self.first_frames[-1], np.float32)
        for start, end in self.pooled_intervals.tolist():
            labels[start:end] = 1
        return labels

    def average_precision(self, flat_snippet_scores: Any, *, check_order: bool = True) -> float:
        """Trapezoid AP, in percent, of one score a snippet joined in the order of `ids`."""
        with naming("scores"):
            scores = as_vector(flat_snippet_scores)
            if len(scores) not in self._snippet_plans:
                self._snippet_plans[len(scores)] = _SnippetPlan.prepare(self, len(scores))
            plan = self._snippet_plans[len(scores)]
            if not np.isfinite(scores).all():
                for video, part in zip(self.ids, np.split(scores, plan.ends[:-1]), strict=True):
                    with naming(video):
                        require_finite(part)
            if check_order:
                plan.order.confirm(scores)
            return curve(scores[plan.kept], plan.positives, plan.frames).ap

    def flat_grid(self, total: int, stride: int | None) -> Grid:
        """The grid that a flat vector of this length is on."""
        grids = self.grids(stride)
        for grid in grids:
            if grid.total == total:
                return grid
        frames = int(self.first_frames[-1])
        raise InputError(
            f"has {total:,} scores, but the {len(self.ids):,} videos need {grids[0].total:,} "
            f"({grids[0]}) for their {frames:,} frames. "
            + explain_total(total, self.grids(), frames)
        )

    @cached_property
    def _snippet_plans(self) -> dict[int, "_SnippetPlan"]:
        return {}


@dataclass(frozen=True)
class _SnippetPlan:
    """All that average_precision can work out before it sees the scores."""

    ends: Integers
    order: OrderCheck
    kept: Integers | slice
    positives: Integers
    frames: Integers | int

    @classmethod
    def prepare(cls, benchmark: Benchmark, total: int) -> "_SnippetPlan":
        grid = benchmark.flat_grid(total, SNIPPET_FRAMES)
        kept, edges = grid.lay_over(benchmark.frame_counts, benchmark.first_frames)
        frames = np.diff(edges)
        return cls(
            ends=np.cumsum(grid.counts),
            order=OrderCheck.prepare(grid.counts, benchmark.violent, benchmark.orders, "official"),
            kept=kept if len(kept) < total else slice(None),
            positives=benchmark.positives_between(edges).astype(np.uint8),  # Small is quick.
            frames=SNIPPET_FRAMES if (frames == SNIPPET_FRAMES).all() else frames,
        )
