"""Batches, cut into chunks of similar length so that almost no padding is computed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from xdeval.arrays import Array, Flags, Integers
from xdeval.executors import read_ahead
from xdeval.training.readers import CpuReader, GpuReader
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
        parts = np.split(order, range(self.size, len(order), self.size))
        return read_ahead(self._load(samples, self._reader) for samples in parts)

    def rows_of(self, samples: Integers) -> Tensor:
        """Every row of these samples, with the streams side by side."""
        reader = self._cpu_reader(len(samples)) if self.device == "cpu" else self._reader
        chunks = self._load(samples, reader)
        return torch.cat([torch.cat(chunk.streams, dim=2)[chunk.real] for chunk in chunks])

    def _load(self, samples: Integers, reader: CpuReader | GpuReader) -> Batch:
        parts = list(self._parts(samples))
        numbers = [
            self.store.row_numbers(*part).reshape(len(self.store.rows), -1) for part in parts
        ]
        sizes = [each.shape[1] for each in numbers]
        streams = [rows.split_with_sizes(sizes) for rows in reader.read(np.hstack(numbers))]
        return [
            Chunk(
                [rows.view(len(part), length, -1) for rows in own],
                self._on_device(self.store.lengths[part]),
                self._on_device(self.violent[self.store.video_of[part]].astype(np.float32)),
            )
            for (part, length), *own in zip(parts, *streams, strict=True)
        ]

    def _parts(self, samples: Integers) -> Iterator[tuple[Integers, int]]:
        """Each chunk's samples and length, longest first."""
        samples = samples[np.argsort(-self.store.lengths[samples], kind="stable")]
        while len(samples):
            lengths = self.store.lengths[samples]
            # Lengths are rounded up because oneDNN compiles a kernel for each shape.
            step = LENGTH_STEP if self.padded else 1
            length = -(-int(lengths[0]) // step) * step
            count = len(samples) if self.padded else int((lengths == length).sum())
            if self.device == "cpu":
                count = min(count, max(CPU_CHUNK_ROWS // length, 1))
            yield samples[:count], length
            samples = samples[count:]

    def _on_device(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    @cached_property
    def _reader(self) -> CpuReader | GpuReader:
        if self.device != "cpu":
            return GpuReader(self.store.rows, self.device)
        return self._cpu_reader(min(self.size, len(self.samples)))

    def _cpu_reader(self, samples: int) -> CpuReader:
        return CpuReader(self.store.rows, samples * (int(self.store.lengths.max()) + LENGTH_STEP))
