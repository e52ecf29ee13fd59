"""Segment mAP from a score for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from xdeval.arrays import Array
from xdeval.assets import fetch
from xdeval.benchmark.annotations import read_annotations
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.catalog import XD_CLASSES
from xdeval.benchmark.ids import join_key
from xdeval.benchmark.labels import NORMAL_CLASSES
from xdeval.errors import InputError, first_repeat, listing, naming
from xdeval.evaluation.results import Setting
from xdeval.evaluation.systems import System, default_name
from xdeval.metrics.segments import IOU_THRESHOLDS, propose, segment_ap
from xdeval.scores.alignment import align_saved, load_labels
from xdeval.scores.options import Keywords, Options
from xdeval.scores.reading import read_scores, source_name
from xdeval.scores.saved import SavedScores

_DEFAULT_CLASSES = {6: tuple(XD_CLASSES), 7: ("A", *XD_CLASSES)}


@dataclass(frozen=True, kw_only=True)
class SegmentResult(Setting):
    iou: tuple[float, ...]
    map: tuple[float, ...]
    """At each IoU, the mean over all classes, "normal" among them if it was scored."""
    mean_map: float
    violent_map: tuple[float, ...]
    mean_violent_map: float
    class_ap: dict[str, tuple[float, ...]]
    class_events: dict[str, int]


def segment_map(
    scores: Any, *, classes: Sequence[str] | None = None, **options: Unpack[Keywords]
) -> SegmentResult:
    """VadCLIP's segment mAP. `classes` names the last axis: by default A, B1, B2, B4, B5, B6, G."""
    name, settings = source_name(scores), Options(**options)
    with naming(name):
        saved = read_scores(scores, column=settings.column)
        classes = _class_names(saved, classes)
    labels = load_labels(saved, settings)
    columns = [
        align_saved(_column(saved, at), labels, name, settings) for at in range(len(classes))
    ]
    events = _events_by_class(columns[0].benchmark)
    if unscored := events.keys() - {"", *map(_class_key, classes)}:
        raise InputError(f"{name}: has no scores for {listing(sorted(unscored))}; check --classes")
    class_ap, class_events = {}, {}
    for kind, column in zip(classes, columns, strict=True):
        if truth := events.get(_class_key(kind)):
            timeline = column.timeline
            proposals = propose(timeline.scores, timeline.edges, timeline.first_items)
            class_ap[kind], class_events[kind] = tuple(segment_ap(proposals, truth)), len(truth)
    overall = np.mean(list(class_ap.values()), axis=0)
    violent = np.mean([ap for kind, ap in class_ap.items() if _class_key(kind)], axis=0)
    setting = System(default_name(scores), (columns[0],)).setting
    if absent := [kind for kind in classes if kind not in class_ap]:
        note = f"No event of {listing(absent)} in these videos, so left out of the means."
        setting = replace(setting, notes=(*setting.notes, note))
    return SegmentResult(
        **vars(setting),
        iou=IOU_THRESHOLDS,
        map=tuple(overall.tolist()),
        mean_map=float(overall.mean()),
        violent_map=tuple(violent.tolist()),
        mean_violent_map=float(violent.mean()),
        class_ap=class_ap,
        class_events=class_events,
    )


def _class_names(saved: SavedScores, classes: Sequence[str] | None) -> Sequence[str]:
    arrays: dict[str, Array] = {name: track.values for name, track in saved.tracks.items()}
    for name, array in (arrays if saved.flat is None else {"the array": saved.flat}).items():
        width = array.shape[-1] if array.ndim > 1 else 0
        classes = classes or _DEFAULT_CLASSES.get(width)
        if not classes or width != len(classes):
            raise InputError(
                f"{name} has shape {array.shape}; expected a column for each of "
                f"{', '.join(classes or _DEFAULT_CLASSES[7])}, or name the columns with --classes"
            )
    if repeated := first_repeat(map(_class_key, classes or ())):
        raise InputError(f"--classes names {repeated} twice; name each column once")
    return classes or ()


def _column(saved: SavedScores, at: int) -> SavedScores:
    if saved.flat is not None:
        return replace(saved, flat=saved.flat[..., at])
    tracks = {name: replace(t, values=t.values[..., at]) for name, t in saved.tracks.items()}
    return replace(saved, tracks=tracks)


def _class_key(kind: str) -> str:
    """Empty for the normal class."""
    return "" if join_key(kind) in NORMAL_CLASSES else join_key(kind).upper()


def _events_by_class(benchmark: Benchmark) -> dict[str, list[tuple[int, int, int]]]:
    """Unclipped, as in VadCLIP. A normal video is one event of the normal class."""
    by_class = benchmark.dataset.class_events if benchmark.origin == "pinned" else None
    labelled = read_annotations(fetch(by_class)).videos if by_class else {}
    start_shift, end_shift = benchmark.event_shift
    events: dict[str, list[tuple[int, int, int]]] = {}
    for index, video in enumerate(benchmark.videos):
        if not video.events:
            events.setdefault("", []).append((index, 0, int(benchmark.scored_frames[index])))
        for event in labelled.get(join_key(video.id), video).events:
            if not event.kind:
                raise InputError(f"{video.id} has an event without a class; add it to the labels")
            for kind in event.kind.split(","):
                span = (index, event.start + start_shift, event.end + end_shift)
                events.setdefault(_class_key(kind), []).append(span)
    return events
