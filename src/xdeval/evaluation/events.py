"""What an operator would see at one threshold: events caught, their delay, and false alarms."""

import math
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from xdeval.align import Keywords, Timeline
from xdeval.arrays import Integers
from xdeval.errors import InputError, listing
from xdeval.evaluation.results import Conditions, WholeResult
from xdeval.evaluation.systems import System, with_options
from xdeval.metrics.alarms import AlarmRule, delays, threshold_for_budget


@dataclass(frozen=True, kw_only=True)
class EventResult(WholeResult, Conditions):
    threshold: float
    off_threshold: float
    min_seconds: float
    merge_seconds: float
    budget: float | None
    """The false alarms per hour that the threshold was chosen for."""
    events: int
    detected: int
    event_recall: float
    median_delay_seconds: float | None
    false_alarms: int
    normal_hours: float
    false_alarms_per_hour: float
    normal_time_flagged: float
    """Percent of normal frames under an alarm. A few endless alarms would show here."""


def evaluate_events(
    scores: Any,
    *,
    threshold: float | None = None,
    budget: float | None = None,
    off_threshold: float | None = None,
    min_seconds: float = 0,
    merge_seconds: float = 0,
    **options: Unpack[Keywords],
) -> EventResult:
    """Events at a threshold (0.5 by default), or at a budget of false alarms per hour.

    The other parts of the rule are those of `xdeval detect`.
    """
    system = System.load(with_options(scores, **options))
    if len(system.runs) > 1:
        raise InputError(f"{system.name} has several runs, and a threshold is for one; give one")
    timeline, benchmark = system.runs[0], system.benchmark
    normal_frames = timeline.frames - timeline.positives
    if not normal_frames.any():
        raise InputError(f"{system.name} has no normal frames to raise false alarms in; add some")
    if unknown := [video.id for video in benchmark.videos if video.fps is None]:
        raise InputError(
            f"{system.name}: delays and hours need the frame rate of {listing(unknown, 2)}; "
            "give `fps=`"
        )
    rates = np.array([video.fps for video in benchmark.videos])
    normal_seconds = normal_frames / rates[timeline.video_of]
    hours = float(normal_seconds.sum() / 3600)
    rule = AlarmRule(
        threshold=_choose_threshold(timeline, threshold, budget, hours),
        off_threshold=off_threshold,
        min_seconds=min_seconds,
        merge_seconds=merge_seconds,
    )
    alarms = _alarms(timeline, rule)
    violent_frames = benchmark.positives_between(alarms.ravel())[::2]
    waits = delays(alarms, benchmark.pooled_intervals) / rates[benchmark.intervals[:, 0]]
    caught = waits[~np.isnan(waits)]
    false_alarms = int((violent_frames == 0).sum())
    flagged_frames = np.diff(alarms).sum() - violent_frames.sum()
    return EventResult(
        **vars(system.conditions),
        threshold=float(rule.threshold),
        off_threshold=float(rule.off),
        min_seconds=min_seconds,
        merge_seconds=merge_seconds,
        budget=budget,
        events=len(waits),
        detected=len(caught),
        event_recall=100 * len(caught) / len(waits),
        median_delay_seconds=float(np.median(caught)) if len(caught) else None,
        false_alarms=false_alarms,
        normal_hours=hours,
        false_alarms_per_hour=false_alarms / hours,
        normal_time_flagged=float(100 * flagged_frames / normal_frames.sum()),
    )


def _alarms(timeline: Timeline, rule: AlarmRule) -> Integers:
    """Rows of (start, end) in pooled frames."""
    benchmark, rows = timeline.benchmark, []
    for index, video in enumerate(benchmark.videos):
        (scores, edges), fps = timeline.video(index), video.fps or 1
        first = int(benchmark.first_frames[index])
        for event in rule.events(scores, edges / fps):
            rows.append([first + round(s * fps) for s in (event.start_seconds, event.end_seconds)])
    return np.array(rows, np.int64).reshape(-1, 2)


def _choose_threshold(
    timeline: Timeline, threshold: float | None, budget: float | None, hours: float
) -> float:
    if threshold is not None and budget is not None:
        raise InputError("`threshold=` and `budget=` both set the threshold; keep one")
    if budget is not None:
        if not 0 <= budget < math.inf:
            raise InputError(f"`budget=` must be 0 or more false alarms per hour, not {budget}")
        violent = timeline.positives > 0
        return threshold_for_budget(timeline.scores, violent, timeline.starts_video, budget * hours)
    if threshold is None and not timeline.is_probability:
        raise InputError("the scores are not between 0 and 1; give `threshold=` or `budget=`")
    return 0.5 if threshold is None else threshold
