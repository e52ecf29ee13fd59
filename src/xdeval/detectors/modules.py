"""PyTorch modules as detectors: devices, precision and threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from xdeval.arrays import Array
from xdeval.detectors.interface import Precision, Scorer
from xdeval.errors import InputError, choose

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}
# Crops are scored together up to this many rows, which bounds the memory of a long video.
ROWS_AT_ONCE = {"cpu": 4096, "cuda": 32_768}
# More threads than this wait for the interpreter's lock.
MAX_WORKERS = 4


@dataclass
class ModuleScorer(Scorer):
    """The sigmoid of the logits that one method of a module returns."""

    module: nn.Module
    method: str = "__call__"
    independent: bool = False
    device: str = "cpu"
    precision: Precision = "float32"

    def unchecked(self, *streams: Array) -> Tensor:
        return self.logits(*streams).double().sigmoid()

    def logits(self, *streams: Array) -> Tensor:
        """(crops, snippets), on the CPU."""
        forward: Callable[..., Tensor] = getattr(self._module_here(), self.method)
        tensors, kind = as_tensors(*streams), torch.device(self.device).type
        step = max(1, ROWS_AT_ONCE[kind] // tensors[0].shape[1])
        parts = []
        lower = self.precision != "float32"
        with torch.inference_mode(), torch.autocast(kind, torch.bfloat16, enabled=lower):
            for crops in zip(*(torch.split(tensor, step) for tensor in tensors), strict=True):
                # A module that we know nothing of may write to its input.
                inputs = [crop.to(self.device, copy=not self.independent) for crop in crops]
                parts.append(_as_logits(forward(*inputs), inputs[0].shape[:2]))
        return torch.cat(parts)

    def step(self, *streams: Array, history: Tensor | None) -> tuple[float, Tensor]:
        """One snippet's score and the new history, from a module that has a `step` method."""
        step: Any = self._module_here().step
        with torch.inference_mode():
            inputs = [tensor.to(self.device) for tensor in as_tensors(*streams)]
            logits, after = step(*inputs, history=history)
            return float(logits.double().sigmoid().mean()), after

    def placed(self, device: str | None, precision: Precision) -> "ModuleScorer":
        choose("precision", precision, PRECISIONS)
        device = choose_device(device)
        self.module.to(device).eval()
        return replace(self, device=device, precision=precision)

    @contextmanager
    def workers(self, videos: int) -> Iterator[int]:
        with shared_cores(videos if self.independent else 1) as count:
            yield count

    def _module_here(self) -> nn.Module:
        """A detector's scorers share its module, so one on another device may have moved it."""
        first = next(chain(self.module.parameters(), self.module.buffers()), None)
        if first is not None and str(first.device) != self.device:
            self.module.to(self.device)
        return self.module


@contextmanager
def shared_cores(jobs: int) -> Iterator[int]:
    """How many jobs to run at once. A job to a core beats all cores on one job's small matrices."""
    threads = torch.get_num_threads()
    count = max(1, min(threads, jobs, MAX_WORKERS))
    torch.set_num_threads(threads // count)
    try:
        yield count
    finally:
        torch.set_num_threads(threads)


def as_tensors(*streams: Array) -> list[Tensor]:
    """Each stream with the same number of crops, without copying."""
    crops = max(map(len, streams))
    return [torch.from_numpy(stream).float().expand(crops, -1, -1) for stream in streams]


def choose_device(device: str | None) -> str:
    """cpu or cuda:N. By default, a GPU where there is one."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    if device == "cuda" and torch.cuda.is_available():
        return f"cuda:{torch.cuda.current_device()}"
    usable = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if device not in usable:
        raise InputError(f"PyTorch has no device {device!r} here; choose from {', '.join(usable)}")
    return device


def _as_logits(result: object, shape: torch.Size) -> Tensor:
    if not isinstance(result, Tensor) or result.shape not in (shape, (*shape, 1)):
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise InputError(
            f"the module returned {found}; return one tensor of logits, of shape {tuple(shape)}"
        )
    return result.reshape(shape).cpu()
