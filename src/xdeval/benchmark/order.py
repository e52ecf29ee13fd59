"""Tell the order of a flat vector without labels: scores jump where one video ends.

Jumps are differences in rank, so that probabilities and logits give the same evidence.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from xdeval.arrays import Array, Flags, Floats, Integers
from xdeval.errors import InputError
from xdeval.metrics.sorting import mid_ranks

ORDER_TITLES = {
    "official": "the official order",
    "name": "plain name order",
    "name-ignoring-case": "name order ignoring case",
    "violent-first": "name order with the violent videos first",
    "violent-first-ignoring-case": "name order ignoring case, with the violent videos first",
    "normal-first": "name order with the normal videos first",
    "normal-first-ignoring-case": "name order ignoring case, with the normal videos first",
    "annotations": "the order of the annotation file, then the other videos by name",
    "list": "the order of the list",
}

_STANDARD_ERRORS = 5  # Chance passes this about once in three million tries.
_FEWEST_BOUNDARIES = 20
_OVERRIDE = "If you are sure of the order, give `check_order=False`."


def known_orders(
    ids: tuple[str, ...], violent: Flags, annotation_places: Integers
) -> dict[str, Integers]:
    """For each order that scripts produce, the official index of the video at each place."""
    orders = {"official": np.arange(len(ids))}
    for suffix, names in (("", ids), ("-ignoring-case", [video.lower() for video in ids])):
        by_name = np.argsort(np.array(names), kind="stable")
        first, last = by_name[violent[by_name]], by_name[~violent[by_name]]
        orders[f"name{suffix}"] = by_name
        orders[f"violent-first{suffix}"] = np.concatenate([first, last])
        orders[f"normal-first{suffix}"] = np.concatenate([last, first])
    orders["annotations"] = np.argsort(annotation_places, kind="stable")
    return orders


@dataclass(frozen=True, eq=False)
class OrderCheck:
    """The places to look at in a vector of one length, worked out once."""

    assumed: str
    places: Integers
    """The first score of a video under some order."""
    nearby: Integers
    """A place a few scores before each, which shows how much scores jump there anyway."""
    starts: dict[str, Flags]
    """For each order, which of `places` start a video."""
    after_violent: Flags

    @classmethod
    def prepare(
        cls, counts: Integers, violent: Flags, orders: Mapping[str, Integers], assumed: str
    ) -> "OrderCheck":
        ends = {name: np.cumsum(counts[order])[:-1] for name, order in orders.items()}
        places = np.unique(np.concatenate(list(ends.values())))
        # Repeated snippet scores can only jump at multiples of 16.
        step = int(np.gcd.reduce(counts)) if np.ptp(counts) else 1
        return cls(
            assumed,
            places,
            nearby=np.maximum(places - step * (2 + np.arange(len(places)) % 5), 1),
            starts={name: np.isin(places, end) for name, end in ends.items()},
            after_violent=np.isin(places, ends[assumed][violent[orders[assumed]][:-1]]),
        )

    def confirm(self, scores: Array) -> bool:
        """True if the scores confirm the order, False if they cannot tell. Raises if wrong."""
        ours = self.starts[self.assumed]
        if ours.sum() < _FEWEST_BOUNDARIES:
            return False
        after = np.stack([self.places, self.nearby])
        ranks = mid_ranks(scores[np.stack([after - 1, after])])
        jumps, usual = np.abs(ranks[1] - ranks[0])
        best = max(self.starts, key=lambda name: (jumps * self.starts[name]).sum())
        theirs = self.starts[best]
        # Boundaries that two orders share say nothing about which of them is right.
        rival = theirs & ~ours
        if _exceeds(jumps[rival], usual[rival]) and _exceeds(jumps[rival], jumps[ours & ~theirs]):
            scale = max(usual.mean(), 1 / len(scores))
            raise InputError(
                f"is not in {ORDER_TITLES[self.assumed]}: its scores jump "
                f"{jumps[theirs].mean() / scale:.1f} times as much as usual where videos end in "
                f"{ORDER_TITLES[best]}, against {jumps[ours].mean() / scale:.1f}. "
                f"Give `order='{best}'`, or the list that it was scored from with "
                "`list_file=FILE`. " + _OVERRIDE
            )
        at_ends, before_ends = jumps[self.after_violent], usual[self.after_violent]
        if _exceeds(at_ends, before_ends):
            return True
        # Real video ends would stand far out of such smooth scores, unless they are tapered.
        smooth = usual.mean() < np.abs(ranks[0] - ranks[0, :, ::-1]).mean() / 4
        if smooth and len(at_ends) >= _FEWEST_BOUNDARIES and not _exceeds(before_ends, at_ends):
            self._refuse_misplaced_cuts(scores)
        return False

    def _refuse_misplaced_cuts(self, scores: Array) -> None:
        """Catch an order that we have no name for, such as a directory listing's."""
        run_starts = np.flatnonzero(scores[1:] != scores[:-1]) + 1
        values = scores[np.append(0, run_starts)].astype(float)
        ranks = mid_ranks(values)
        ends = self.places[self.after_violent]
        lengths = np.diff(run_starts, prepend=0, append=len(scores))
        on_plateaus = lengths[lengths > np.quantile(lengths, 0.25)].sum() / len(scores)
        if on_plateaus > 0.2 or len(np.unique(ranks)) < 10 * self.starts[self.assumed].sum():
            return  # Heavily tied scores, such as a running maximum, step sharply anywhere.
        jumps = np.abs(np.diff(ranks))
        beside = np.maximum(np.append(jumps[1:], 0), np.append(0, jumps[:-1]))
        # A moving average steps sharply in rank where it meets a spike, but little in value.
        large = np.abs(np.diff(values)) > np.ptp(np.quantile(values, [0.01, 0.99])) / 15
        cuts = run_starts[large & (jumps > 0.1) & (jumps > 4 * beside)]
        at_ends = int(np.isin(cuts, ends).sum())
        by_chance = len(cuts) * len(ends) / len(run_starts)
        if len(cuts) > max(len(ends) / 5, 50) and at_ends < 3 * by_chance + 5:
            raise InputError(
                f"is not in {ORDER_TITLES[self.assumed]}, nor in any that `order=` knows: its "
                f"scores are smooth but for {len(cuts):,} sharp cuts, and only {at_ends} of those "
                "fall where a violent video ends. Give the list that it was scored from with "
                "`list_file=FILE`, or save the scores by video id. " + _OVERRIDE
            )


def _exceeds(first: Floats, second: Floats) -> bool:
    """Whether the first mean is larger beyond any doubt."""
    if min(len(first), len(second)) < _FEWEST_BOUNDARIES:
        return False
    error = np.sqrt(first.var() / len(first) + second.var() / len(second))
    return bool(first.mean() - second.mean() > _STANDARD_ERRORS * error + 1e-6)
