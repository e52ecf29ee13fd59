"""Layers whose weights never change, so that oneDNN can lay them out once and fuse what follows."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel import linear
from xdeval.accel.fallback import tried_once

Activation = Literal["none", "relu", "swish", "gelu", "gelu_tanh"]

_PUBLIC_ACTIVATIONS = {
    "none": nn.Identity(),
    "relu": nn.ReLU(inplace=True),
    "swish": nn.SiLU(inplace=True),
    "gelu": nn.GELU(),
    "gelu_tanh": nn.GELU("tanh"),
}


class FrozenLayer(nn.Module):
    """On a CPU, the first call replaces its weight with one in oneDNN's layout."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, then: Activation) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)
        self.then = then

    @property
    def fused(self) -> tuple[str, list[float], str]:
        """The activation, as oneDNN names it."""
        name, _, approximation = self.then.partition("_")
        return name, [], (approximation or "none") if name == "gelu" else ""

    def activated(self, values: Tensor) -> Tensor:
        result: Tensor = _PUBLIC_ACTIVATIONS[self.then](values)
        return result


class FullyConnected(FrozenLayer):
    def __init__(self, weight: Tensor, bias: Tensor | None = None, then: Activation = "none"):
        super().__init__(weight, weight.new_zeros(len(weight)) if bias is None else bias, then)

    def forward(self, input: Tensor) -> Tensor:
        use_onednn = input.is_cpu and linear.ONEDNN_IS_FASTER
        return (_PRODUCTS[input.dtype] if use_onednn else _public_product)(self, input)


class Convolution(FrozenLayer):
    """In two or three dimensions, over channels-last tensors. By default the size is kept."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        stride: Sequence[int] = (),
        padding: Sequence[int] = (),
        *,
        then: Activation = "relu",
    ) -> None:
        super().__init__(channels_last(weight), bias, then)
        self.stride = list(stride) or [1] * (weight.ndim - 2)
        self.padding = list(padding) or [size // 2 for size in weight.shape[2:]]

    def forward(self, input: Tensor) -> Tensor:
        return (_CONVOLUTIONS[input.dtype] if input.is_cpu else _public_convolution)(self, input)


def freeze_linear_layers(model: nn.Module) -> nn.Module:
    """Make another library's model use `FullyConnected`, once it is on its device."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            bias = None if layer.bias is None else layer.bias.detach()
            layer.forward = FullyConnected(layer.weight.detach(), bias).forward  # type: ignore[method-assign]
    return model


def channels_last(tensor: Tensor) -> Tensor:
    layout = torch.channels_last_3d if tensor.ndim == 5 else torch.channels_last
    return tensor.contiguous(memory_format=layout)


def _onednn_product(layer: FullyConnected, rows: Tensor) -> Tensor:
    weight = layer.weight
    if not weight.is_mkldnn:
        weight = torch.ops.mkldnn._reorder_linear_weight(weight, rows[..., 0].numel())
    result: Tensor = torch.ops.mkldnn._linear_pointwise(
        rows.contiguous(), weight, layer.bias, *layer.fused
    )
    layer.weight = weight
    return result


def _public_product(layer: FullyConnected, rows: Tensor) -> Tensor:
    return layer.activated(functional.linear(rows, layer.weight.to_dense(), layer.bias))


def _onednn_convolution(layer: Convolution, maps: Tensor) -> Tensor:
    geometry = layer.padding, layer.stride, [1] * len(layer.stride), 1
    weight = layer.weight
    if not weight.is_mkldnn:
        weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, list(maps.shape))
    result: Tensor = torch.ops.mkldnn._convolution_pointwise(
        channels_last(maps), weight, layer.bias, *geometry, *layer.fused
    )
    layer.weight = weight
    return result


def _public_convolution(layer: Convolution, maps: Tensor) -> Tensor:
    convolve = functional.conv3d if maps.ndim == 5 else functional.conv2d
    weight = layer.weight.to_dense()
    return layer.activated(convolve(maps, weight, layer.bias, layer.stride, layer.padding))


# oneDNN may lack an operator in one precision alone.
_PRECISIONS = torch.float32, torch.bfloat16
_PRODUCTS = {each: tried_once(_onednn_product, _public_product) for each in _PRECISIONS}
_CONVOLUTIONS = {each: tried_once(_onednn_convolution, _public_convolution) for each in _PRECISIONS}
