"""Snippets in, rows of every stream out."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from xdeval.accel.devices import choose_device
from xdeval.arrays import Array
from xdeval.detectors.checkpoints import read_tensors
from xdeval.errors import InputError
from xdeval.executors import read_ahead
from xdeval.video.decode.files import Recording
from xdeval.video.decode.snippets import Snippet
from xdeval.video.extract.backbones.base import BACKBONES, Backbone
from xdeval.video.extract.backbones.layers import Weights
from xdeval.video.extract.backbones.weights import WeightsError, network_weights, require_checksum
from xdeval.video.extract.choices import Plan
from xdeval.video.extract.hub import find_snapshot

SNIPPETS_AT_ONCE = 8

Rows = dict[str, Array]
"""Each stream's (crops, snippets, width) features."""


class Extractor:
    def __init__(self, plans: Sequence[Plan], device: str | None = None) -> None:
        keep_freed_memory()
        self._device = choose_device(device)
        self._backbones = {plan.stream: load_backbone(plan, self._device) for plan in plans}
        sides = {backbone.side for backbone in self._backbones.values()}
        self.sides, self.listens = sides - {0}, 0 in sides

    def __call__(self, snippets: Sequence[Snippet]) -> Rows:
        rows = {stream: backbone(snippets) for stream, backbone in self._backbones.items()}
        for stream, values in rows.items():
            if not np.isfinite(values).all():
                raise WeightsError(f"the {stream} features are not finite; check the weights")
        return rows

    def read(
        self, recording: Recording, progress: Callable[[float], None] | None = None
    ) -> Iterator[Rows]:
        """One decode for all the streams, a few snippets at a time."""
        snippets = recording.snippets(self.sides, sound=self.listens, progress=progress)
        batches = iter(lambda: list(islice(snippets, SNIPPETS_AT_ONCE)), [])
        # On a CPU, decoding beside the networks only disturbs their threads.
        yield from map(self, batches if self._device == "cpu" else read_ahead(batches))


@lru_cache(maxsize=8)  # A worker is handed one video at a time, and keeps its networks.
def load_backbone(plan: Plan, device: str) -> Backbone:
    spec = plan.spec
    if spec.backbone == "hf":
        snapshot = find_snapshot(str(plan.weights or spec.model), spec.revision)
        require_checksum(plan.stream, spec, plan.weights or spec.model, snapshot.files)
        path = snapshot.folder
    else:
        path = network_weights(plan.stream, spec, plan.weights)
    try:
        if spec.backbone == "hf":
            from xdeval.video.extract.backbones.hugging_face import ImageText

            return ImageText(path, spec, device)
        backbone, network = BACKBONES[spec.backbone]
        return backbone(network(Weights(read_tensors(path))), spec, device)
    except InputError as error:
        raise WeightsError(f"{plan.weights or spec.model or path}: {error}") from None


_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """glibc would return a network's maps to the system after each clip, and fault them in again
    page by page for the next. This holds up to 256 MB instead, for the whole process."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_TRIM_THRESHOLD, 256 * 2**20)
