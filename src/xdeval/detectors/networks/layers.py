"""Layers over (batch, snippets, width) tensors."""

import math
from itertools import accumulate
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Literal["none", "relu"]

# oneDNN compiles and keeps a kernel (0.3 ms, 0.5 MB) for each shape, so lengths are rounded up.
LENGTH_STEP = 16
# Below these, calling oneDNN costs more than it saves.
ONEDNN_MIN_WEIGHTS = 128 * 128
ONEDNN_MIN_SNIPPETS = 48


class Dense(nn.Linear):
    def __init__(self, inputs: int, outputs: int, then: Activation = "none", *, bias: bool = True):
        super().__init__(inputs, outputs, bias=bias)
        self.then = then

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, self.then)


class Taps(nn.Conv1d):
    """A convolution in time, applied to the output of `windows`.

    It is a matrix product because cuDNN would round a convolution's inputs to TF32.
    """

    @property
    def matrix(self) -> Tensor:
        return self.weight.mT.flatten(1)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.matrix, self.bias)


def stacked(*streams: Tensor) -> Tensor:
    """The streams side by side, in the working precision. At inference, zero rows may follow."""
    batch, snippets, _ = streams[0].shape
    widths = [stream.shape[2] for stream in streams]
    exact = torch.is_grad_enabled() or snippets < LENGTH_STEP
    result = streams[0].new_empty(
        (batch, snippets if exact else rounded_up(snippets), sum(widths)),
        dtype=working_precision(streams[0]),
    )
    result[:, snippets:] = 0
    for stream, end in zip(streams, accumulate(widths), strict=True):
        result[:, :snippets, end - stream.shape[2] : end] = stream
    return result


def rounded_up(snippets: float) -> int:
    return math.ceil(snippets / LENGTH_STEP) * LENGTH_STEP


def real_rows(rows: Tensor, lengths: Tensor | int) -> Tensor:
    """(batch, snippets, 1): one for a snippet, and zero for padding."""
    ends = lengths if isinstance(lengths, int) else lengths[:, None]
    real = torch.arange(rows.shape[1], device=rows.device) < ends
    return real.float().expand(len(rows), -1)[..., None]


def key_mask(keys: Tensor, lengths: Tensor | None) -> Tensor | None:
    """(batch, 1, 1, snippets) for attention: False for padding."""
    return None if lengths is None else real_rows(keys, lengths).bool().mT[:, None]


def windows(rows: Tensor, *, before: int, after: int) -> Tensor:
    """Each row side by side with its neighbours, earliest first, and zeros past the ends."""
    padded = functional.pad(rows, (0, 0, before, after))
    return torch.cat([padded[:, at : at + rows.shape[1]] for at in range(before + 1 + after)], 2)


def linear(
    rows: Tensor, weight: Tensor, bias: Tensor | None = None, then: Activation = "none"
) -> Tensor:
    if weight.numel() >= ONEDNN_MIN_WEIGHTS and _suits_onednn(rows):
        product = _OneDNNLinear.apply if torch.is_grad_enabled() else _onednn_linear
        result: Tensor = product(rows, weight, bias, then)
        return result
    result = functional.linear(rows, weight, bias)
    return result.relu_() if then == "relu" else result


def dot_products(rows: Tensor, columns: Tensor) -> Tensor:
    """(batch, m, width) and (batch, n, width) to (batch, m, n)."""
    if rows.is_cpu and not torch.is_grad_enabled() and rows.shape[1] >= ONEDNN_MIN_SNIPPETS:
        return torch.stack([linear(a, b) for a, b in zip(rows, columns, strict=True)])
    return rows @ columns.mT


def _onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None, then: Activation) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, then, [], "")
    return result


class _OneDNNLinear(torch.autograd.Function):
    """The gradient that oneDNN's operator lacks, through oneDNN too."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, then: Activation
    ) -> Tensor:
        result = _onednn_linear(rows, weight, bias, then)
        ctx.save_for_backward(rows, weight, result if then == "relu" else None)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, result = ctx.saved_tensors
        of_rows, _, of_bias, _ = ctx.needs_input_grad
        if result is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, result, 0)
        flat = [each.flatten(0, -2).to_mkldnn() for each in (gradient, rows)]
        weights, biases = torch.mkldnn_linear_backward_weights(flat[0], flat[1], weight, of_bias)
        inputs = _onednn_linear(gradient, weight.T, None, "none") if of_rows else None
        return inputs, weights, biases if of_bias else None, None


def working_precision(like: Tensor) -> torch.dtype:
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32


def full_precision(like: Tensor) -> torch.autocast:
    """Leave bfloat16. It pays only in wide layers, and logits rounded to it would tie."""
    return torch.autocast(like.device.type, enabled=False)


def _suits_onednn(rows: Tensor) -> bool:
    # PyTorch gives float32 products to MKL, which leaves half of an AMD processor idle. The
    # oneDNN operator that torch.compile uses does not.
    return (
        rows.is_cpu
        and rows.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]
    )
