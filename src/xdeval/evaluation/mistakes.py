"""The stretches of video that cost a system the most AP."""

from dataclasses import dataclass

import numpy as np

from xdeval.align import Timeline
from xdeval.arrays import Flags, Floats
from xdeval.metrics.alarms import reduce_runs, runs


@dataclass(frozen=True)
class Mistake:
    video: int
    start_frame: int
    end_frame: int
    cost: float


@dataclass(frozen=True)
class Mistakes:
    """Mistakes at the threshold with the best F1 score. Costs are in points of step AP."""

    miss_cost: Floats
    """For each video."""
    alarm_cost: Floats
    misses: tuple[Mistake, ...]
    false_alarms: tuple[Mistake, ...]


def find_mistakes(timeline: Timeline, *, most: int = 5) -> Mistakes:
    """A violent frame loses the share of normal frames among those ranked at or above it.

    A miss costs that loss. For false alarms, it is split evenly among those normal frames.
    """
    benchmark, positives = timeline.benchmark, timeline.positives
    _, level = np.unique(timeline.scores, return_inverse=True)
    gains = np.bincount(level, positives)
    hits = np.cumsum(gains[::-1])[::-1]
    flagged = np.cumsum(np.bincount(level, timeline.frames)[::-1])[::-1]
    raised = level >= np.argmax(hits / (flagged + hits[0]))
    miss = (100 / hits[0] * (1 - hits / flagged))[level] * positives * ~raised
    per_alarm = (100 / hits[0] * np.cumsum(gains / flagged))[level]
    alarm = per_alarm * (timeline.frames - positives) * raised

    def costliest(wrong: Flags, item_costs: Floats) -> tuple[Mistake, ...]:
        first, stop = runs(wrong, timeline.starts_video)
        costs = reduce_runs(np.add, item_costs, first, stop)
        found = []
        for run in np.argsort(-costs, kind="stable")[:most]:
            video = int(timeline.video_of[first[run]])
            frames = timeline.edges[[first[run], stop[run]]] - benchmark.first_frames[video]
            start, end = frames.tolist()
            found.append(Mistake(video, start, end, float(costs[run])))
        return tuple(found)

    return Mistakes(
        miss_cost=np.add.reduceat(miss, timeline.first_items[:-1]),
        alarm_cost=np.add.reduceat(alarm, timeline.first_items[:-1]),
        misses=costliest(miss > 0, miss),
        false_alarms=costliest(alarm > 0, alarm),
    )
