"""HL-Net's causal head, one snippet at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xdeval.arrays import Array, as_numbers, require_finite
from xdeval.detectors.interface import Detector
from xdeval.errors import InputError, naming, require_extra


class LiveScorer:
    """Gives the scores of an online run as snippets arrive. It keeps four small rows a crop."""

    def __init__(self, detector: Detector, *, device: str = "cpu") -> None:
        require_extra("torch", extra="torch", purpose="Scoring a live stream")
        from xdeval.detectors.modules import ModuleScorer
        from xdeval.detectors.networks.hlnet import HLNet

        online = detector.online
        if not (isinstance(online, ModuleScorer) and isinstance(online.module, HLNet)):
            raise InputError(f"{detector.name} has no head that streams; use an HL-Net")
        self._streams = detector.streams
        self._scorer = online.placed(device, "float32")
        self._history: Any = None

    def push(self, **snippet: ArrayLike) -> float:
        """The next snippet's score, from a (width,) or (crops, width) array for each stream."""
        if snippet.keys() != self._streams.keys():
            raise InputError(f"a snippet needs exactly the streams {', '.join(self._streams)}")
        rows = [_as_rows(name, snippet[name], width) for name, width in self._streams.items()]
        crops = max(map(len, rows)) if self._history is None else len(self._history)
        if {len(stream) for stream in rows} | {1} != {1, crops}:
            raise InputError(f"give {crops} crops in every snippet, or call reset() first")
        score, self._history = self._scorer.step(*rows, history=self._history)
        return score

    def reset(self) -> None:
        """Forget the past, as at the start of a video."""
        self._history = None


def _as_rows(name: str, values: ArrayLike, width: int) -> Array:
    with naming(name):
        rows = np.atleast_2d(as_numbers(values))
        if rows.shape[1:] != (width,) or not len(rows):
            raise InputError(f"has shape {rows.shape}; give ({width},) or (crops, {width})")
        require_finite(rows, "value")
    return np.array(rows[:, None], np.float32)
