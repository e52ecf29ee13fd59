"""Join saved scores with labels. Whatever had to be decided is stated in the result."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import Array, require_finite
from xdeval.benchmark.annotations import Annotations, read_annotations
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.catalog import DATASETS, SNIPPET_FRAMES
from xdeval.benchmark.grids import Grid
from xdeval.benchmark.ids import codes_of, join_key
from xdeval.benchmark.loading import build_benchmark, load_benchmark, own_benchmark
from xdeval.benchmark.order import ORDER_TITLES
from xdeval.errors import InputError, choose, counted, listing, naming
from xdeval.scores.crops import average_crop_axis, average_crop_files
from xdeval.scores.flat import as_one_row, confirm_order, read_list, split_flat
from xdeval.scores.joining import match_names, require_same_videos, resolve_indices
from xdeval.scores.options import Options
from xdeval.scores.reading import read_scores, source_name
from xdeval.scores.saved import SavedScores
from xdeval.scores.score_set import ScoreSet, SystemInfo
from xdeval.scores.timeline import Timeline
from xdeval.scores.timing import Spaced, space_evenly
from xdeval.scores.units import choose_grid, stride_from_events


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
        fps = None if self.benchmark.fps_assumed else self.benchmark.fps
        return ScoreSet(values, self.grid.stride, self.info, fps)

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


def align(source: Any, options: Options) -> Aligned:
    """Read scores from a path or from memory, and join them with the labels."""
    with naming(source_name(source)):
        saved = read_scores(source, column=options.column)
    return align_saved(saved, source_name(source), options)


def align_saved(saved: SavedScores, name: str, options: Options) -> Aligned:
    options = replace(options, fps=options.fps or saved.fps)
    labels = load_labels(options, need_lengths=saved.flat is not None)
    with naming(name):
        if saved.flat is not None and isinstance(labels, Benchmark):
            aligned = _align_flat(saved.flat, labels, options)
        else:
            aligned = _align_keyed(saved, labels, options)
        if not len(aligned.benchmark.intervals):
            raise InputError("its videos have no violent frame, so AP is undefined; add some")
        if options.mode and saved.info.mode not in (None, options.mode):
            raise InputError(f"holds {saved.info.mode} scores; leave out --mode {options.mode}")
    info = replace(
        saved.info,
        modality=options.modality or saved.info.modality,
        mode=options.mode or saved.info.mode,
    )
    if options.smooth and info.mode == "online":
        note = "Smoothing looks ahead, so these online scores count as offline."
        aligned, info = (
            replace(aligned, notes=(*aligned.notes, note)),
            replace(info, mode="offline"),
        )
    return replace(aligned, info=info, smooth=options.smooth)


def load_labels(options: Options, *, need_lengths: bool) -> Benchmark | Annotations:
    """A benchmark, or bare annotations when the lengths have to come from the scores."""
    if isinstance(options.benchmark, Benchmark):
        return options.benchmark.under(options.protocol or options.benchmark.protocol.name)
    protocol = options.protocol or "official"
    if options.annotations is None:
        return load_benchmark(options.benchmark, protocol=protocol)
    labels = read_annotations(Path(options.annotations), fps=options.fps)
    if not (labels.has_lengths or need_lengths):
        return labels
    dataset = choose("benchmark", options.benchmark, DATASETS)
    return own_benchmark(dataset, labels, options.fps).under(protocol)


def _align_flat(flat: Array, benchmark: Benchmark, options: Options) -> Aligned:
    order_name = options.order or "official"
    order = choose("order", order_name, benchmark.orders)
    if options.list_file is not None:
        listed = read_list(Path(options.list_file), benchmark)
        benchmark = benchmark.subset(listed.tolist())
        order_name, order = "list", np.argsort(np.argsort(listed))
    scores, crops = as_one_row(flat, len(order))
    grid = benchmark.flat_grid(len(scores), options.stride)
    values = split_flat(scores, benchmark, grid, order)
    _require_usable(values)
    notes: tuple[str, ...] = ()
    if not options.check_order:
        notes = (f"The order was not checked; {ORDER_TITLES[order_name]} is assumed.",)
    elif not confirm_order(scores, benchmark, grid, order, order_name):
        notes = (
            f"These scores carry no evidence of their order, so {ORDER_TITLES[order_name]} is "
            "assumed. Scores saved by video id need no such assumption.",
        )
    return Aligned(benchmark, values, grid, order_name, crops, notes)


def _align_keyed(saved: SavedScores, labels: Benchmark | Annotations, options: Options) -> Aligned:
    fps: float | None
    if isinstance(labels, Benchmark):
        lengths = dict(zip(labels.ids, labels.frame_counts.tolist(), strict=True))
        ids, fps = list(labels.ids), options.fps or labels.fps
    else:
        lengths, ids = {}, [video.id for video in labels.videos.values()]
        fps = options.fps or labels.fps or (24 if all(map(codes_of, ids)) else None)
    tracks, joined_by = saved.tracks, "id"
    if isinstance(labels, Benchmark) and (renamed := _index_names(saved, labels, options)):
        tracks, joined_by = {new: tracks[old] for new, old in renamed.items()}, "index"
    elif options.order or options.list_file:
        raise InputError("names its videos, so --order and --list do not apply; leave them out")

    names = match_names(tracks, ids)
    if isinstance(labels, Annotations) and not labels.lists_normal_videos:
        ids = list(dict.fromkeys([*ids, *names]))
    partial = options.partial or options.list_file is not None
    unknown = require_same_videos(names, ids, partial=partial)
    for video in unknown:
        del names[video]

    tracks = {name: tracks[name] for crops in names.values() for name in crops}
    _require_usable({name: track.values for name, track in tracks.items()})
    known_lengths = {name: lengths[video] for video in names if lengths for name in names[video]}
    spaced = space_evenly(tracks, saved.clock, fps, known_lengths)
    rows, axis_crops = average_crop_axis(spaced.values)
    values, file_crops = average_crop_files(
        {video: [rows[name] for name in crops] for video, crops in names.items()}
    )
    stride = _stated_stride(saved, spaced, options)

    notes = []
    if isinstance(labels, Benchmark):
        benchmark = labels.subset(i for i, video in enumerate(ids) if video in values)
    else:
        benchmark, stride = _with_lengths_from(values, labels, stride, replace(options, fps=fps))
        if unlisted := [v for v in values if join_key(v) not in labels.videos and not codes_of(v)]:
            notes.append(f"Not in the labels, so taken as normal: {listing(unlisted)}.")
    if unknown:
        notes.append(f"Left out, {counted(len(unknown), 'unknown video')}: {listing(unknown)}.")
    counts = np.array([len(values[video]) for video in benchmark.ids])
    grid = choose_grid(counts, benchmark, stride, from_spans=spaced.from_spans)
    return Aligned(benchmark, values, grid, joined_by, axis_crops * file_crops, tuple(notes))


def _index_names(
    saved: SavedScores, benchmark: Benchmark, options: Options
) -> dict[str, str] | None:
    if options.list_file is not None:
        order = read_list(Path(options.list_file), benchmark)
    elif options.order:
        order = choose("order", options.order, benchmark.orders)
    else:
        return resolve_indices(saved.tracks, benchmark.ids)
    return resolve_indices(saved.tracks, [benchmark.ids[index] for index in order])


def _stated_stride(saved: SavedScores, spaced: Spaced, options: Options) -> int | None:
    in_file = spaced.stride or saved.stride
    if in_file and options.stride and in_file != options.stride:
        raise InputError(f"says that its stride is {in_file}; leave out --stride {options.stride}")
    return in_file or options.stride


def _with_lengths_from(
    values: Mapping[str, Array], labels: Annotations, stride: int | None, options: Options
) -> tuple[Benchmark, int]:
    counts = {video: len(scores) for video, scores in values.items()}
    stride = stride or stride_from_events(counts, labels)
    with naming(options.annotations):
        benchmark = build_benchmark(
            choose("benchmark", str(options.benchmark), DATASETS),
            labels,
            {video: count * stride for video, count in counts.items()},
            fps=options.fps,
            from_scores=True,
            slack_frames=2 * max(stride, SNIPPET_FRAMES),
        )
    return benchmark.under(options.protocol or "official"), stride


def _require_usable(values: Mapping[str, Array]) -> None:
    for name, scores in values.items():
        with naming(name):
            if scores.size == 0:
                raise InputError("has no scores; score it again")
            require_finite(scores)
