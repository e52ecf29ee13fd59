"""Layers over channels-last tensors, the layout in which convolutions are fastest."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.linear import linear
from xdeval.errors import InputError


class Weights:
    """A checkpoint's tensors, handed out only if they have the expected shape."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors

    def take(self, key: str, *shape: int) -> Tensor:
        tensor = self._tensors.get(key)
        if tensor is None or tensor.shape != shape:
            raise InputError(f"has no {key} of shape {shape}; give this network's own weights")
        return tensor.detach().float()

    def layer(self, name: str, *shape: int) -> tuple[Tensor, Tensor]:
        return self.take(f"{name}.weight", *shape), self.take(f"{name}.bias", shape[0])


class Layer(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)


class Convolution(Layer):
    """In two or three dimensions, then ReLU. By default the size is kept."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        stride: Sequence[int] = (),
        padding: Sequence[int] = (),
        *,
        relu: bool = True,
    ) -> None:
        super().__init__(channels_last(weight), bias)
        self.stride = list(stride) or [1] * (weight.ndim - 2)
        self.padding = list(padding) or [size // 2 for size in weight.shape[2:]]
        self.relu = relu
        self._packed: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        if not _suits_onednn(input):
            convolve = functional.conv3d if input.ndim == 5 else functional.conv2d
            output: Tensor = convolve(input, self.weight, self.bias, self.stride, self.padding)
            return output.relu_() if self.relu else output
        # Called directly, oneDNN fuses the ReLU and reorders the weights once, not on each call.
        geometry = self.padding, self.stride, [1] * len(self.stride), 1
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_convolution_weight(
                self.weight, *geometry, list(input.shape)
            )
        then = "relu" if self.relu else "none"
        fused: Tensor = torch.ops.mkldnn._convolution_pointwise(
            channels_last(input), self._packed, self.bias, *geometry, then, [], ""
        )
        return fused


class FullyConnected(Layer):
    """Then ReLU."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, "relu")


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


def channels_last(tensor: Tensor) -> Tensor:
    layout = torch.channels_last_3d if tensor.ndim == 5 else torch.channels_last
    return tensor.contiguous(memory_format=layout)


def _suits_onednn(input: Tensor) -> bool:
    if input.device.type != "cpu" or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    return input.dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
