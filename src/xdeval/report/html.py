"""One self-contained HTML page about one or more systems."""

import base64
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from xdeval.align import Timeline
from xdeval.evaluation.breakdown import CLASS, break_down, class_slices
from xdeval.evaluation.measuring import Resampling
from xdeval.evaluation.mistakes import Mistakes, find_mistakes
from xdeval.evaluation.results import Comparison
from xdeval.evaluation.systems import System
from xdeval.metrics.curves import METRIC_TITLES
from xdeval.report import plots
from xdeval.report.pages import render_template
from xdeval.report.results import breakdown_table, comparison_table

_MOST_POINTS = 400  # In one video's timeline.


def report_page(
    systems: Sequence[System],
    comparison: Comparison,
    resampling: Resampling,
    *,
    published: bool = False,
) -> str:
    first = comparison.systems[0]
    breakdowns = [break_down(system, resampling) for system in systems]
    timelines = [system.runs[0] for system in systems]
    mistakes = [find_mistakes(timeline) for timeline in timelines]
    figures = {"Precision-recall curves": plots.precision_recall(systems)}
    classes = [[part for part in each.slices if part.group == CLASS] for each in breakdowns]
    if classes[0]:
        figures["AP by class, with 95% intervals"] = plots.class_bars(breakdowns, classes)
    return render_template(
        "report.html",
        comparison=comparison,
        metric_title=METRIC_TITLES[first.headline],
        results=comparison_table(comparison, published=published).visible(),
        slices=breakdown_table(breakdowns, first.headline).visible(),
        figures={title: _as_address(figure) for title, figure in figures.items()},
        systems=list(zip(comparison.systems, cycle(plots.COLOURS), mistakes)),
        videos=systems[0].benchmark.videos,
        data=_video_list(timelines, mistakes),
    )


def _as_address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plots.to_bytes(figure, ".svg")).decode()


def _video_list(timelines: Sequence[Timeline], mistakes: Sequence[Mistakes]) -> dict[str, Any]:
    benchmark = timelines[0].benchmark
    classes = class_slices(benchmark)
    events: list[list[list[int]]] = [[] for _ in benchmark.ids]
    for video, start, end in benchmark.intervals.tolist():
        events[video].append([start, end])
    sketches = [_sketches(timeline) for timeline in timelines]
    videos = [
        {
            "id": video,
            "frames": int(benchmark.scored_frames[at]),
            "fps": benchmark.videos[at].fps,
            "classes": [name for name, carried in classes.items() if carried[at]],
            "events": events[at],
            "miss": [round(float(each.miss_cost[at]), 5) for each in mistakes],
            "alarm": [round(float(each.alarm_cost[at]), 5) for each in mistakes],
            "scores": [sketch[at] for sketch in sketches],
        }
        for at, video in enumerate(benchmark.ids)
    ]
    return {"videos": videos, "classes": list(classes), "colours": plots.COLOURS}


def _sketches(timeline: Timeline) -> list[str]:
    """Each video's scores as base64 bytes. A point shows the peak of the frames it stands for."""
    scores = timeline.scores.astype(float)
    low, high = (0, 1) if timeline.is_probability else (scores.min(), scores.max())
    levels = np.rint(255 * (scores - low) / (high - low or 1)).astype(np.uint8)
    sketches = []
    for video, first in enumerate(timeline.first_items[:-1]):
        edges = timeline.video(video)[1]
        own = levels[first : first + len(edges) - 1]
        points = min(-(-edges[-1] // 16), _MOST_POINTS)
        bounds = np.arange(points + 1) * edges[-1] // points
        peaks = np.maximum.reduceat(own, np.searchsorted(edges, bounds[:-1], "right") - 1)
        peaks = np.maximum(peaks, own[np.searchsorted(edges, bounds[1:]) - 1])
        sketches.append(base64.b64encode(peaks.tobytes()).decode())
    return sketches
