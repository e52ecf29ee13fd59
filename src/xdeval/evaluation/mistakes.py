"""The stretches of video that cost a system the most AP."""

from dataclasses import dataclass

import numpy as np

from xdeval.arrays import Floats
from xdeval.metrics.events import reduce_runs, runs
from xdeval.scores.timeline import Timeline


@dataclass(frozen=True)
class Mistake:
    video: int
    start_seconds: float
    end_seconds: float
    cost: float


@dataclass(frozen=True)
class Mistakes:
    """Costs are in points of step AP. Misses add up to 100 minus step AP, and so do alarms."""

    miss_cost: Floats
    """For each video."""
    alarm_cost: Floats
    misses: tuple[Mistake, ...]
    false_alarms: tuple[Mistake, ...]


def find_mistakes(timeline: Timeline, *, most: int = 5) -> Mistakes:
    """A violent frame loses the share of normal frames among those ranked at or above it.

    That loss is a miss when charged to the violent frame, and a false alarm when it is split
    evenly among those normal frames.
    """
    benchmark, positives = timeline.benchmark, timeline.positives
    negatives = timeline.frames - positives
    _, level = np.unique(timeline.scores, return_inverse=True)
    hits = np.bincount(level, positives)
    flagged = np.cumsum(np.bincount(level, timeline.frames)[::-1])[::-1]
    precision = np.cumsum(hits[::-1])[::-1] / flagged
    per_miss = (100 / hits.sum() * (1 - precision))[level]
    per_alarm = (100 / hits.sum() * np.cumsum(hits / flagged))[level]
    miss, alarm = per_miss * positives, per_alarm * negatives

    events = benchmark.pooled_intervals
    cost_so_far = np.append(0, np.cumsum(miss))
    positives_so_far = np.append(0, np.cumsum(positives))
    event_ends = np.append(0, np.cumsum(events[:, 1] - events[:, 0]))
    event_costs = np.diff(np.interp(event_ends, positives_so_far, cost_so_far))

    # A false alarm is a normal stretch that outranks half of the violent frames.
    median_level = np.searchsorted(np.cumsum(hits), hits.sum() / 2)
    first, stop = runs((positives == 0) & (level >= median_level), timeline.starts_video)
    stretches = np.column_stack([timeline.edges[first], timeline.edges[stop]])

    def costliest(spans: Floats, costs: Floats) -> tuple[Mistake, ...]:
        found = []
        for index in np.argsort(-costs, kind="stable")[:most]:
            video = int(np.searchsorted(benchmark.first_frames, spans[index, 0], "right")) - 1
            start, end = (spans[index] - benchmark.first_frames[video]) / benchmark.fps
            found.append(Mistake(video, float(start), float(end), float(costs[index])))
        return tuple(mistake for mistake in found if mistake.cost > 0)

    return Mistakes(
        miss_cost=np.add.reduceat(miss, timeline.first_items[:-1]),
        alarm_cost=np.add.reduceat(alarm, timeline.first_items[:-1]),
        misses=costliest(events.astype(float), event_costs),
        false_alarms=costliest(stretches.astype(float), reduce_runs(np.add, alarm, first, stop)),
    )
