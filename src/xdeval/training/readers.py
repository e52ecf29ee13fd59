"""Readers fetch a batch's rows from the store, in the way that suits the device."""

import warnings
from collections.abc import Sequence
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from xdeval.arrays import Array, Integers

# The rest is left for the model, and for other runs on the same card.
SHARE_OF_FREE_GPU_MEMORY = 0.6


class CpuReader:
    """Two batches take turns in the same memory. Fresh pages cost more than reading does."""

    def __init__(self, streams: Sequence[Array], most_rows: int) -> None:
        self._streams = streams
        self._buffers = cycle(
            [np.empty((most_rows, rows.shape[1]), np.float32) for rows in streams] for _ in range(2)
        )

    def read(self, numbers: Integers) -> list[Tensor]:
        """A (rows, width) tensor for each stream's row numbers."""
        return [
            torch.from_numpy(rows.take(wanted, 0, out[: len(wanted)], "clip"))
            for rows, wanted, out in zip(self._streams, numbers, next(self._buffers), strict=True)
        ]


class GpuReader:
    """Keeps the store on the card if it fits, and otherwise sends it a batch at a time."""

    def __init__(self, streams: Sequence[Array], device: str) -> None:
        self._device = device
        with warnings.catch_warnings(action="ignore"):  # That the store is read-only.
            self._streams = [torch.from_numpy(rows) for rows in streams]
        torch.cuda.empty_cache()  # An earlier run's store would count as in use.
        free, _ = torch.cuda.mem_get_info(device)
        if sum(rows.nbytes for rows in streams) < SHARE_OF_FREE_GPU_MEMORY * free:
            # Room for all is taken at once, so that a run starting beside this one sees it gone.
            room = [torch.empty_like(rows, device=device) for rows in self._streams]
            self._streams = list(map(Tensor.copy_, room, self._streams))

    def read(self, numbers: Integers) -> list[Tensor]:
        batch = []
        for rows, wanted in zip(self._streams, torch.from_numpy(numbers), strict=True):
            out = rows.new_empty((len(wanted), rows.shape[1]), pin_memory=rows.is_cpu)
            torch.index_select(rows, 0, wanted.to(rows.device, non_blocking=True), out=out)
            batch.append(out.to(self._device, non_blocking=True))
        return batch
