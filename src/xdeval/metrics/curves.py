"""Exact ranking metrics over pooled frames, in percent.

An *item* is a run of frames that share a score: `frames` of them, `positives` of them violent.
Counting per item gives the same figures as expanding to frames.

- AP is the trapezoid area under the precision-recall curve, from (recall 0, precision 1).
- Step AP weighs each rise in recall by the precision after it. With ties the two differ.
- ROC AUC counts a tied pair as half.
"""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from xdeval.arrays import Array, Floats, Integers, as_numbers, require_finite
from xdeval.errors import InputError, naming

Metric = Literal["ap", "step_ap", "roc_auc"]
METRICS: tuple[Metric, ...] = get_args(Metric)
METRIC_TITLES: dict[Metric, str] = {"ap": "AP", "step_ap": "Step AP", "roc_auc": "ROC AUC"}


@dataclass(frozen=True)
class Curve:
    """Frame counts at each score that some violent frame has, lowest score first.

    Recall moves at no other threshold, so these points fix every metric.
    """

    hits: Floats
    """Violent frames at or above each threshold, then a final 0."""
    flagged: Floats
    """All frames at or above each threshold."""
    flagged_above: Floats
    """All frames strictly above each threshold."""
    frames: int

    @property
    def precision(self) -> Floats:
        return self.hits[:-1] / self.flagged

    @property
    def precision_above(self) -> Floats:
        precision = self.hits[1:] / np.maximum(self.flagged_above, 1)
        if self.flagged_above[-1] == 0:
            precision[-1] = 1
        return precision

    @property
    def ap(self) -> float:
        return self._mean_over_hits(self.precision + self.precision_above) * 50

    @property
    def step_ap(self) -> float:
        return self._mean_over_hits(self.precision) * 100

    @property
    def roc_auc(self) -> float:
        """NaN when every frame is violent."""
        negatives = self.frames - float(self.hits[0])
        outranking_twice = self.flagged - self.hits[:-1] + self.flagged_above - self.hits[1:]
        return 100 - 50 * self._mean_over_hits(outranking_twice) / (negatives or float("nan"))

    def points(self) -> tuple[Floats, Floats]:
        """Recall and precision at the corners of the curve, in rising recall."""
        recall = np.column_stack([self.hits[:-1], self.hits[1:]]) / self.hits[0]
        precision = np.column_stack([self.precision, self.precision_above])
        return recall.ravel()[::-1], precision.ravel()[::-1]

    def _mean_over_hits(self, values: Floats) -> float:
        # einsum, because a BLAS dot product spends longer waking its threads than adding.
        return float(np.einsum("i,i", self.hits[:-1] - self.hits[1:], values) / self.hits[0])


def curve(scores: Array, positives: Array, frames: Integers | int = 1) -> Curve:
    """Rank finite scores. `positives` is boolean when each item is one frame."""
    violent = np.flatnonzero(positives if positives.dtype == bool else positives > 0)
    if not len(violent):
        raise InputError("the labels have no violent frame, so AP is undefined; check the labels")
    if scores.dtype.kind == "f" and scores.dtype.itemsize < 4:
        scores = scores.astype(np.float32)
    weights = 1 if positives.dtype == bool else positives[violent]
    levels, hits = _tally(scores[violent], weights)
    first = np.flatnonzero(_changes(levels))
    thresholds = levels[first]

    ranked, flagged = _tally(scores, frames)
    start = np.searchsorted(ranked, thresholds)
    stop = start + 1
    tied = np.flatnonzero(ranked.take(stop, mode="clip") == thresholds)
    stop[tied] = np.searchsorted(ranked, thresholds[tied], side="right")
    return Curve(
        hits=hits.at_or_after(np.append(first, len(levels))),
        flagged=flagged.at_or_after(start),
        flagged_above=flagged.at_or_after(stop),
        frames=flagged.total,
    )


def compute_ap(predictions: Any, ground_truth: Any) -> float:
    """The benchmark's AP, in percent, of per-frame scores against per-frame 0/1 labels."""
    with naming("predictions"):
        scores = as_vector(predictions)
    with naming("ground_truth"):
        labels = as_vector(ground_truth)
    if len(scores) != len(labels):
        raise InputError(
            f"{len(scores):,} predictions for {len(labels):,} labels; give one of each per frame "
            "(repeat a snippet's score 16 times)"
        )
    violent = labels == 1
    if np.count_nonzero(violent) + np.count_nonzero(labels == 0) != len(labels):
        raise InputError("ground_truth must hold only 0 and 1; it is the second argument")
    new_run = _changes(scores)
    new_run[1:] |= violent[1:] != violent[:-1]
    with naming("predictions"):
        require_finite(scores)
    if np.count_nonzero(new_run) > len(scores) // 4:
        return curve(scores, violent).ap
    starts = np.flatnonzero(new_run)
    frames = np.diff(starts, append=len(scores))
    return curve(scores[starts], frames * violent[starts], frames).ap


def as_vector(values: Any) -> Array:
    array = as_numbers(values)
    if array.size == 0:
        raise InputError("is empty; check the code that wrote it")
    if array.size != max(array.shape, default=1):
        raise InputError(f"has shape {array.shape}; expected one row of values")
    return array.reshape(-1)


@dataclass(frozen=True)
class _Counts:
    """Frames held by sorted items: the same number each, or a running sum from 0."""

    before: Integers | int
    total: int

    def at_or_after(self, index: Integers) -> Floats:
        before = index * self.before if isinstance(self.before, int) else self.before[index]
        return np.subtract(float(self.total), before)


def _tally(scores: Array, weights: Integers | int) -> tuple[Array, _Counts]:
    """Sort scores, carrying their weights along."""
    if isinstance(weights, int):
        return np.sort(scores), _Counts(weights, weights * len(scores))
    ranked, weights = sort_carrying(scores, weights)
    before = np.zeros(len(scores) + 1, np.int64)
    np.cumsum(weights, out=before[1:])
    return ranked, _Counts(before, int(before[-1]))


def sort_carrying(scores: Array, cargo: Integers) -> tuple[Array, Integers]:
    """Scores in rising order, each with its cargo, a whole number below 2**32."""
    if scores.dtype != np.float32:
        order = np.argsort(scores)
        return scores[order], cargo[order]
    # One sort of 64-bit keys is several times faster than an argsort and two gathers.
    keys = _flip_negatives(scores.view(np.int32)).astype(np.int64)
    keys <<= 32
    keys |= cargo
    keys.sort()
    ranked = _flip_negatives((keys >> 32).astype(np.int32)).view(np.float32)
    keys &= 0xFFFFFFFF
    return ranked, keys


def _flip_negatives(bits: Array) -> Array:
    """Make a float's bits sort as the float does. Doing it twice undoes it."""
    flipped: Array = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return flipped


def _changes(values: Array) -> Array:
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes
