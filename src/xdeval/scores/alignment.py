"""Join saved scores with labels. Whatever had to be decided is stated in the result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import Array
from xdeval.benchmark.annotations import read_annotations
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.catalog import DATASETS, XD_FPS
from xdeval.benchmark.labels import Annotations
from xdeval.benchmark.loading import load_benchmark, own_benchmark
from xdeval.benchmark.order import ORDER_TITLES
from xdeval.errors import InputError, choose, naming
from xdeval.scores.aligned import Aligned, require_usable
from xdeval.scores.flat import as_one_row, confirm_order, read_list, split_flat
from xdeval.scores.keyed import align_keyed
from xdeval.scores.options import Options
from xdeval.scores.reading import read_scores, source_name
from xdeval.scores.saved import SavedScores


def align(source: Any, options: Options) -> Aligned:
    """Read scores from a path or from memory, and join them with the labels."""
    with naming(source_name(source)):
        saved = read_scores(source, column=options.column)
    return align_saved(saved, load_labels(saved, options), source_name(source), options)


def align_saved(
    saved: SavedScores, labels: Benchmark | Annotations, name: str, options: Options
) -> Aligned:
    # With resampled scores, --fps was the rate of the labels, which now count the scores' frames.
    options = replace(options, fps=XD_FPS if saved.resampled else options.fps or saved.fps)
    with naming(name):
        if saved.flat is not None and isinstance(labels, Benchmark):
            aligned = _align_flat(saved.flat, labels, options)
        else:
            aligned = align_keyed(saved, labels, options)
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
    return replace(aligned, info=info, smooth=options.smooth, resampled=saved.resampled)


def load_labels(saved: SavedScores, options: Options) -> Benchmark | Annotations:
    """A benchmark, or bare annotations when the lengths have to come from the scores."""
    if isinstance(options.benchmark, Benchmark):
        return options.benchmark.under(options.protocol or options.benchmark.protocol.name)
    protocol = options.protocol or "official"
    if options.annotations is None:
        return load_benchmark(options.benchmark, protocol=protocol)
    fps = options.fps or (None if saved.resampled else saved.fps)
    labels = read_annotations(Path(options.annotations), fps=fps, resampled=saved.resampled)
    if not labels.has_lengths and saved.flat is None:
        return labels
    dataset = choose("benchmark", options.benchmark, DATASETS)
    return own_benchmark(dataset, labels, XD_FPS if saved.resampled else fps).under(protocol)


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
    require_usable(values)
    notes: tuple[str, ...] = ()
    if not options.check_order:
        notes = (f"The order was not checked; {ORDER_TITLES[order_name]} is assumed.",)
    elif not confirm_order(scores, benchmark, grid, order, order_name):
        notes = (
            f"These scores carry no evidence of their order, so {ORDER_TITLES[order_name]} is "
            "assumed. Scores saved by video id need no such assumption.",
        )
    return Aligned(benchmark, values, grid, order_name, crops, notes)
