"""Max-pooling for inference, in public operators only."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class MaxPool(nn.Module):
    """Of a ReLU's output: windows of 3 at stride 1, or of 2 or 3 at stride 2 over an even length.

    Taking maxima of shifted views, one axis at a time, is many times faster than PyTorch's pools.
    """

    def __init__(self, sizes: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        self.axes = [(axis, *pair) for axis, pair in enumerate(zip(sizes, strides, strict=True), 2)]

    def forward(self, input: Tensor) -> Tensor:
        # Floats that are not negative are ordered as their bits are, and integers compare faster.
        bits = input.view(torch.int32 if input.element_size() == 4 else torch.int16)
        for axis, size, stride in self.axes:
            if size > 1:
                bits = _pool_axis(bits.movedim(axis, 0), size, stride).movedim(0, axis)
        return bits.view(input.dtype)


def _pool_axis(values: Tensor, size: int, stride: int) -> Tensor:
    if stride == 1:
        pooled = torch.empty_like(values)
        torch.maximum(values[:-1], values[1:], out=pooled[:-1])
        pooled[-1] = values[-1]
        torch.maximum(pooled[1:], values[:-1], out=pooled[1:])
        return pooled
    pooled = torch.maximum(values[::2], values[1::2])
    if size == 3:
        torch.maximum(pooled[:-1], values[2::2], out=pooled[:-1])
    return pooled
