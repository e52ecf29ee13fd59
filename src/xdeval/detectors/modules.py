"""PyTorch modules as detectors: devices, precision and threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xdeval.accel.devices import PRECISIONS, choose_device, float32_precision, shared_cores
from xdeval.arrays import Array
from xdeval.detectors.interface import Precision, Scorer
from xdeval.errors import InputError, choose

# Crops and short videos are scored together up to this many rows, which bounds the memory.
ROWS_AT_ONCE = {"cpu": 4096, "cuda": 16_384}


@dataclass
class ModuleScorer(Scorer):
    """The sigmoid of the logits that one method of a module returns."""

    module: nn.Module
    method: str = "__call__"
    independent: bool = False
    device: str = "cpu"
    precision: Precision = "float32"
    takes_lengths: bool = False
    """Whether the method takes `lengths`, and then ignores the padding after them."""

    def unchecked(self, *streams: Array) -> Tensor:
        return self.logits(*streams).double().sigmoid()

    def logits(self, *streams: Array) -> Tensor:
        """(crops, snippets), on the CPU."""
        return self._forward(as_tensors(*streams), None)

    @property
    def rows_together(self) -> int:
        return ROWS_AT_ONCE[torch.device(self.device).type] if self.takes_lengths else 0

    def means(self, videos: Sequence[Sequence[Array]]) -> Iterator[Array]:
        if not self.rows_together or len(videos) == 1:
            yield from super().means(videos)
            return
        crops = [max(map(len, streams)) for streams in videos]
        lengths = [streams[0].shape[1] for streams in videos]
        batch = [_padded(each, crops, self.device) for each in zip(*videos, strict=True)]
        logits = self._forward(batch, torch.from_numpy(np.repeat(lengths, crops)))
        parts = logits.double().sigmoid().split_with_sizes(crops)
        for streams, length, scores in zip(videos, lengths, parts, strict=True):
            yield self.checked(scores[:, :length], streams).mean(axis=0)

    def _forward(self, tensors: Sequence[Tensor], lengths: Tensor | None) -> Tensor:
        forward: Callable[..., Tensor] = getattr(self._module_here(), self.method)
        kind, (crops, snippets, _) = torch.device(self.device).type, tensors[0].shape
        step, parts = max(1, ROWS_AT_ONCE[kind] // snippets), []
        lower = self.precision != "float32"
        with torch.inference_mode(), torch.autocast(kind, torch.bfloat16, enabled=lower):
            for some in (slice(first, first + step) for first in range(0, crops, step)):
                # A module that we know nothing of may write to its input.
                inputs = [each[some].to(self.device, copy=not self.independent) for each in tensors]
                told = {} if lengths is None else {"lengths": lengths[some].to(self.device)}
                parts.append(_as_logits(forward(*inputs, **told), inputs[0].shape[:2]))
        return torch.cat(parts)

    def step(self, *streams: Array, past: Any) -> tuple[Array, Any]:
        if not (self.independent and self.method == "online"):
            return super().step(*streams, past=past)
        step: Any = self._module_here().step
        with torch.inference_mode():
            inputs = [tensor.to(self.device) for tensor in as_tensors(*streams)]
            logits, after = step(*inputs, history=past)
            return logits.double().sigmoid().mean(dim=0).cpu().numpy(), after

    def placed(self, device: str | None, precision: Precision) -> "ModuleScorer":
        choose("precision", precision, PRECISIONS)
        device = choose_device(device)
        self.module.to(device).eval()
        return replace(self, device=device, precision=precision)

    @contextmanager
    def workers(self, videos: int) -> Iterator[int]:
        with float32_precision(), shared_cores(videos if self.independent else 1) as count:
            yield count

    def _module_here(self) -> nn.Module:
        """A detector's scorers share its module, so one on another device may have moved it."""
        first = next(chain(self.module.parameters(), self.module.buffers()), None)
        if first is not None and str(first.device) != self.device:
            self.module.to(self.device)
        return self.module


def as_tensors(*streams: Array) -> list[Tensor]:
    """Each stream with the same number of crops, without copying."""
    crops = max(map(len, streams))
    return [torch.from_numpy(stream).float().expand(crops, -1, -1) for stream in streams]


def _padded(videos: Sequence[Array], crops: Sequence[int], device: str) -> Tensor:
    """One stream of several videos, with zeros after the shorter ones."""
    longest = max(video.shape[1] for video in videos)
    batch = torch.zeros(sum(crops), longest, videos[0].shape[2], device=device)
    for video, place in zip(videos, batch.split_with_sizes(crops), strict=True):
        place[:, : video.shape[1]] = torch.from_numpy(video).to(device)
    return batch


def _as_logits(result: object, shape: torch.Size) -> Tensor:
    if not isinstance(result, Tensor) or result.shape not in (shape, (*shape, 1)):
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise InputError(
            f"the module returned {found}; return one tensor of logits, of shape {tuple(shape)}"
        )
    return result.reshape(shape).cpu()
