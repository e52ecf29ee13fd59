"""Dropout that is cheap on a CPU, and random layers that repeat on any thread."""

from contextvars import Context, ContextVar

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 2**16
_seeds: ContextVar[dict[nn.Module, int] | None] = ContextVar("seeds", default=None)


class Dropout(nn.Dropout):
    """PyTorch draws a float for each value, which takes as long as HL-Net's widest product.

    This cuts each 64-bit draw into four, so the rate is kept to one part in 65,536.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        generator = np.random.SFC64(_seed_of(self))
        draws = generator.random_raw(-(-input.numel() // 4)).view(np.int16)
        kept = draws[: input.numel()] >= min(round(self.p * _LEVELS), _LEVELS - 1) - _LEVELS // 2
        mask = torch.from_numpy(kept.view(np.uint8).reshape(input.shape)).to(input.dtype)
        return input * mask.mul_(1 / (1 - self.p))


class Noise(nn.Module):
    """Standard normal values, in the shape of its input."""

    def forward(self, like: Tensor) -> Tensor:
        generator = torch.Generator(like.device).manual_seed(_seed_of(self))
        return torch.randn(like.shape, generator=generator, dtype=like.dtype, device=like.device)


def with_seeds_drawn(module: nn.Module) -> Context:
    """A context for one forward pass, whose masks do not depend on when its thread runs."""
    context = Context()
    seeds: dict[nn.Module, int] = {
        layer: _new_seed() for layer in module.modules() if isinstance(layer, Dropout | Noise)
    }
    context.run(_seeds.set, seeds)
    return context


def _seed_of(layer: nn.Module) -> int:
    seeds = _seeds.get()
    return _new_seed() if seeds is None else seeds[layer]


def _new_seed() -> int:
    return int(torch.randint(2**62, ()))
