"""Name the videos of scores that only have an order: a flat vector, or videos by index."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from xdeval.align.axes import average_crop_axis
from xdeval.align.names import read_list, resolve_indices
from xdeval.align.options import Options
from xdeval.arrays import Array, Integers
from xdeval.benchmark import Benchmark, Labels
from xdeval.benchmark.order import ORDER_TITLES, OrderCheck
from xdeval.errors import InputError, choose
from xdeval.scores.score_set import FLAT, ScoreSet
from xdeval.timebase import SEGMENTS


def name_videos(scores: ScoreSet, labels: Labels, options: Options) -> tuple[ScoreSet, Labels]:
    """Scores under the videos' ids, and the labels, which a list may have cut down."""
    if scores.is_flat:
        return _cut(scores, Benchmark.of(labels), options)
    if labels.has_lengths:
        benchmark, _, order = _stated_order(Benchmark.of(labels), options)
        if renamed := resolve_indices(scores.values, [benchmark.ids[at] for at in order]):
            return scores.renamed(renamed).decided(joined_by="index"), benchmark
    if options.order or options.list_file:
        raise InputError("names its videos, so `order=` and `list_file=` do not apply; drop them")
    return scores, labels


def _stated_order(benchmark: Benchmark, options: Options) -> tuple[Benchmark, str, Integers]:
    if options.list_file is None:
        name = options.order or "official"
        return benchmark, name, choose("order", name, benchmark.orders)
    listed = read_list(Path(options.list_file), benchmark.ids)
    return benchmark.subset(listed.tolist()), "list", np.argsort(np.argsort(listed))


def _cut(scores: ScoreSet, benchmark: Benchmark, options: Options) -> tuple[ScoreSet, Labels]:
    benchmark, name, order = _stated_order(benchmark, options)
    flat = scores.values[FLAT]
    if flat.size == 0:
        raise InputError("is empty; check the code that wrote it")
    if flat.shape[:2] == (len(order), SEGMENTS):
        flat = flat.reshape(len(order) * SEGMENTS, *flat.shape[2:])
    scores = average_crop_axis(replace(scores, values={"the array": flat}))
    flat = scores.values["the array"]
    grid = benchmark.flat_grid(len(flat), scores.time)
    parts = np.split(flat, np.cumsum(grid.counts[order])[:-1])
    values = {benchmark.ids[at]: part for at, part in zip(order, parts, strict=True)}
    scores = replace(scores, values=values, time=grid.time).decided(joined_by=name)
    if not options.check_order:
        note = f"The order was not checked; {ORDER_TITLES[name]} is assumed."
    elif not np.isfinite(flat).all() or OrderCheck.prepare(
        grid.counts, benchmark.violent, {name: order} | benchmark.orders, name
    ).confirm(_most_telling(flat)):
        note = ""
    else:
        note = (
            f"These scores carry no evidence of their order, so {ORDER_TITLES[name]} is "
            "assumed. Scores saved by video id need no such assumption."
        )
    return scores.decided(note=note), benchmark


def _most_telling(flat: Array) -> Array:
    """Of a score for each class, the class that varies most."""
    return flat if flat.ndim == 1 else flat[:, flat.var(axis=0, dtype=float).argmax()]
