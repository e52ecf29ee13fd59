"""Join scores that name their videos, by id or by index, with labels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from xdeval.arrays import Array
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.catalog import DATASETS, SNIPPET_FRAMES
from xdeval.benchmark.ids import codes_of, join_key
from xdeval.benchmark.labels import Annotations
from xdeval.benchmark.loading import build_benchmark
from xdeval.errors import InputError, choose, counted, listing, naming
from xdeval.scores.aligned import Aligned, require_usable
from xdeval.scores.crops import average_crop_axis, average_crop_files
from xdeval.scores.flat import read_list
from xdeval.scores.joining import match_names, require_same_videos, resolve_indices
from xdeval.scores.options import Options
from xdeval.scores.saved import SavedScores
from xdeval.scores.timing import Spaced, space_evenly
from xdeval.scores.units import choose_grid, stride_from_events


def align_keyed(saved: SavedScores, labels: Benchmark | Annotations, options: Options) -> Aligned:
    if isinstance(labels, Benchmark):
        lengths = dict(zip(labels.ids, labels.frame_counts.tolist(), strict=True))
        ids = list(labels.ids)
    else:
        lengths, ids = {}, [video.id for video in labels.videos.values()]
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
    require_usable({name: track.values for name, track in tracks.items()})
    known_lengths = {name: lengths[video] for video in names if lengths for name in names[video]}
    spaced = space_evenly(tracks, saved.clock, options.fps or labels.fps, known_lengths)
    rows, axis_crops = average_crop_axis(spaced.values)
    values, file_crops = average_crop_files(
        {video: [rows[name] for name in crops] for video, crops in names.items()}
    )
    stride = _stated_stride(saved, spaced, options)

    notes = []
    if isinstance(labels, Benchmark):
        benchmark = labels.subset(i for i, video in enumerate(ids) if video in values)
    else:
        benchmark, stride = _with_lengths_from(values, labels, stride, options)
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
