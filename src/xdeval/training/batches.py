"""Batches, cut into chunks of similar length so that almost no padding is computed."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from xdeval.arrays import Array, Flags, Integers
from xdeval.training.store import Store

# A chunk of this many rows stays in a processor's cache. A GPU wants the whole batch at once.
CPU_CHUNK_ROWS = 3200
LENGTH_STEP = 8


@dataclass(frozen=True)
class Chunk:
    streams: list[Tensor]
    """Each (samples, snippets, width)."""
    lengths: Tensor
    labels: Tensor

    @property
    def real(self) -> Tensor:
        """(samples, snippets): False for padding."""
        return (
            torch.arange(self.streams[0].shape[1], device=self.lengths.device)
            < self.lengths[:, None]
        )

    def to(self, device: str) -> "Chunk":
        streams = [stream.to(device) for stream in self.streams]
        return Chunk(streams, self.lengths.to(device), self.labels.to(device))


Batch = list[Chunk]


@dataclass(frozen=True)
class Batches:
    store: Store
    violent: Flags
    """For each of the store's videos."""
    samples: Integers
    size: int
    device: str = "cpu"
    padded: bool = True
    """False gives chunks of equal lengths, for a module that cannot be told of padding."""

    def __len__(self) -> int:
        return -(-len(self.samples) // self.size)

    def shuffled(self, random: np.random.Generator) -> Iterator[Batch]:
        """One epoch. The next batch is read while this one trains, and then takes its memory."""
        order = random.permutation(self.samples)
        # Fresh memory for each batch would cost more in page faults than reading does.
        buffers = cycle(self._two_buffers)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(self.load, order[: self.size], next(buffers))
            for first in range(self.size, len(order), self.size):
                batch = ahead.result()
                ahead = reader.submit(self.load, order[first : first + self.size], next(buffers))
                yield batch
            yield ahead.result()

    def load(self, samples: Integers, buffers: list[Array] | None = None) -> Batch:
        buffers = buffers or self._buffers(len(samples))
        samples = samples[np.argsort(-self.store.lengths[samples], kind="stable")]
        chunks = []
        while len(samples):
            lengths = self.store.lengths[samples]
            # Lengths are rounded up because oneDNN compiles a kernel for each shape.
            step = LENGTH_STEP if self.padded else 1
            length = -(-int(lengths[0]) // step) * step
            count = len(samples) if self.padded else int((lengths == length).sum())
            if self.device == "cpu":
                count = min(count, max(CPU_CHUNK_ROWS // length, 1))
            part, samples = samples[:count], samples[count:]
            chunk = Chunk(
                [torch.from_numpy(rows) for rows in self.store.gather(part, length, buffers)],
                torch.from_numpy(lengths[:count]),
                torch.from_numpy(self.violent[self.store.video_of[part]]).float(),
            )
            chunks.append(chunk.to(self.device))
            buffers = [buffer[len(part) * length :] for buffer in buffers]
        return chunks

    @cached_property
    def _two_buffers(self) -> list[list[Array]]:
        return [self._buffers(min(self.size, len(self.samples))) for _ in range(2)]

    def _buffers(self, samples: int) -> list[Array]:
        rows = samples * (int(self.store.lengths.max()) + LENGTH_STEP)
        return [np.empty((rows, stream.shape[1]), np.float32) for stream in self.store.rows]
