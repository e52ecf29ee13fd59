"""Graphs over a video's snippets, in memory linear in their number.

A graph is a function from values (batch, snippets, width) to their weighted sums. `real` is
(batch, snippets, 1): one for a snippet and zero for padding, which then weighs nothing.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from xdeval.accel.devices import working_precision
from xdeval.methods.layers import rounded_up

Graph = Callable[[Tensor], Tensor]

# A processor wants a tile to stay in its cache, and a GPU wants few, large jobs.
TILE_SNIPPETS = {"cpu": 256, "cuda": 4096}
# Tiles are kept for a second layer up to this length, and computed again beyond it.
MAX_KEPT_SNIPPETS = 4096
NEGLIGIBLE_WEIGHT = 1e-10


def softmax_graph(affinity: Callable[[slice, slice], Tensor], real: Tensor) -> Graph:
    """The row softmax of a symmetric matrix, given tile by tile.

    Affinities lie in [0, 1], so no row's maximum need be subtracted. The exponentials then stay
    symmetric, and each tile above the diagonal also serves for its mirror image.
    """
    snippets = real.shape[1]
    count = math.ceil(snippets / TILE_SNIPPETS[real.device.type])
    size = rounded_up(snippets / count)
    spans = [slice(start, start + size) for start in range(0, snippets, size)]

    def exponentials(row: int, column: int) -> Tensor:
        # exp2 is twice as fast as exp, which PyTorch leaves to MKL.
        powers = affinity(spans[row], spans[column]).mul_(math.log2(math.e))
        return powers.exp2_().to(working_precision(real))

    tile = cache(exponentials) if snippets <= MAX_KEPT_SNIPPETS else exponentials

    def average(values: Tensor) -> Tensor:
        # Snippets run along the last axis, which suits the products better than 33 columns do.
        # The row of ones sums to the softmax's denominator.
        columns = torch.cat([(values * real).mT, real.mT], dim=1)
        blocks = torch.split(columns.to(working_precision(real)), size, dim=2)
        sums = [block @ tile(row, row) for row, block in enumerate(blocks)]
        for row in range(len(blocks)):
            for column in range(row + 1, len(blocks)):
                weights = tile(row, column)
                sums[row] = sums[row].baddbmm(blocks[column], weights.mT)
                sums[column] = sums[column].baddbmm(blocks[row], weights)
        total = torch.cat(sums, dim=2).float()
        return (total[:, :-1] / total[:, -1:]).mT.contiguous()

    return average


def decay_graph(scale: float, real: Tensor) -> Graph:
    """Weights exp(-|i - j| / scale): an exponential filter run forwards and backwards."""

    def smooth(values: Tensor) -> Tensor:
        values = values * real
        sums = torch.cat([values, values.flip(1)])
        reach = 1  # Each pass doubles the number of snippets that a sum covers.
        while reach < values.shape[1] and (weight := math.exp(-reach / scale)) > NEGLIGIBLE_WEIGHT:
            sums = sums.add(functional.pad(sums, (0, 0, reach, -reach)), alpha=weight)
            reach *= 2
        forwards, backwards = sums.chunk(2)
        return forwards + backwards.flip(1) - values

    return smooth
