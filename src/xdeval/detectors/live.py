"""Any causal detector, one snippet at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xdeval.arrays import Array, as_numbers, require_finite
from xdeval.detectors.interface import Detector
from xdeval.errors import InputError, naming


class LiveScorer:
    """Gives the scores of an online run as snippets arrive, in bounded memory.

    With `window`, a detector that is not causal is run over that many trailing snippets.
    """

    class_scores: dict[str, float]
    """Those of the last snippet, if the detector has classes."""
    _past: Any
    _crops: list[int]

    def __init__(
        self, detector: Detector, *, window: int | None = None, device: str = "cpu"
    ) -> None:
        self._detector, self._streams = detector, detector.streams
        self._scorer = detector.scorer("online", window=window, device=device)
        self.reset()

    @property
    def warm_up(self) -> int:
        """How many of the first scores after a reset run high."""
        return self._scorer.warm_up

    def push(self, **snippet: ArrayLike) -> float:
        """The next snippet's score, from a (width,) or (crops, width) array for each stream."""
        if snippet.keys() != self._streams.keys():
            raise InputError(f"a snippet needs exactly the streams {', '.join(self._streams)}")
        rows = [_as_rows(name, snippet[name], width) for name, width in self._streams.items()]
        crops = self._crops or list(map(len, rows))
        for name, found, wanted in zip(self._streams, map(len, rows), crops, strict=True):
            if found != wanted:
                raise InputError(f"{name}: give {wanted} crops in every snippet, or call reset()")
            if found not in (1, max(crops)):
                raise InputError(f"{name}: give {max(crops)} crops as for the other streams, or 1")
        if not self._crops:
            with naming("the first snippet"):
                self._detector.require_scale(*rows)
        columns, self._past = self._scorer.step(*rows, past=self._past)
        score, *others = columns.tolist()
        self._crops, self.class_scores = crops, dict(zip(self._scorer.classes, others, strict=True))
        return float(score)

    def reset(self) -> None:
        """Forget the past, as at the start of a video."""
        self._past, self._crops, self.class_scores = None, [], {}


def _as_rows(name: str, values: ArrayLike, width: int) -> Array:
    with naming(name):
        rows = np.atleast_2d(as_numbers(values))
        if rows.shape[1:] != (width,) or not len(rows):
            raise InputError(f"has shape {rows.shape}; give ({width},) or (crops, {width})")
        require_finite(rows, "value")
    return np.array(rows[:, None], np.float32)
