"""Alarms and events.

Score i covers the frames from edges[i] to edges[i + 1]; `starts_video` marks each video's first.
An *alarm* is an unbroken run of scores at or above a threshold, within one video.
It is *false* if it touches no violent frame.
"""

import numpy as np

from xdeval.arrays import Array, Flags, Floats, Integers


def runs(flagged: Flags, starts_video: Flags) -> tuple[Integers, Integers]:
    """The first index of each run of flagged items, and the index after its last."""
    continues = np.append(flagged[1:] & flagged[:-1] & ~starts_video[1:], False)
    first = np.flatnonzero(flagged & ~np.append(False, continues[:-1]))
    return first, np.flatnonzero(flagged & ~continues) + 1


def reduce_runs(operation: np.ufunc, values: Array, first: Integers, stop: Integers) -> Array:
    """Reduce each values[first:stop], none of them empty."""
    bounds = np.column_stack([first, stop]).ravel()
    reduced: Array = operation.reduceat(np.append(values, values[-1:]), bounds)[::2]
    return reduced


def delays(alarms: Integers, events: Integers) -> Floats:
    """Frames from each event's start to its first flagged frame, or NaN if it has none.

    Both are sorted rows of (start, end) that do not overlap.
    """
    following = np.searchsorted(alarms[:, 1], events[:, 0], side="right")
    alarm_starts = np.append(alarms[:, 0], np.inf)[following]
    return np.where(alarm_starts < events[:, 1], np.maximum(alarm_starts - events[:, 0], 0), np.nan)


def threshold_for_budget(
    scores: Array, violent: Flags, starts_video: Flags, allowed: float
) -> float:
    """The lowest threshold that raises at most `allowed` false alarms, as all higher ones do.

    Very low thresholds raise few alarms too, by never ending them; those do not qualify.
    """
    scores = scores.astype(float)
    # As the threshold falls, each normal score starts an alarm, and each pair of neighbours
    # that is not wholly violent joins two alarms, or makes one true.
    pairs = ~starts_video[1:] & ~(violent[1:] & violent[:-1])
    joins = np.minimum(scores[1:], scores[:-1])[pairs]
    # An alarm that bridges two events was made true twice, so one is given back.
    first, stop = runs(~violent, starts_video)
    between = ~starts_video[first] & ~np.append(starts_video, True)[stop]
    bridges = reduce_runs(np.minimum, scores, first[between] - 1, stop[between] + 1)
    levels = np.unique(scores)
    rises, falls = np.sort(np.append(scores[~violent], bridges)), np.sort(joins)
    counts = len(rises) - rises.searchsorted(levels) - (len(falls) - falls.searchsorted(levels))
    too_many = np.flatnonzero(counts > allowed)
    candidates = np.append(levels, np.nextafter(levels[-1], np.inf))
    return float(candidates[too_many[-1] + 1 if len(too_many) else 0])
