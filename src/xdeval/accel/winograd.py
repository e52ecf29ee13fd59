"""A 3 x 3 x 3 convolution in half the multiplications: Winograd's F(4, 3) along time.

Four output frames come from six convolutions in two dimensions, where the direct way takes
twelve. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016.
"""

import torch
from torch import Tensor, nn

from xdeval.accel.frozen import Convolution

# Six mixtures of the kernel's three frames, and of six input frames.
KERNEL_MIX = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
# With fewer weights than this, mixing the frames costs more than it saves.
LEAST_WEIGHTS = 27 * 64 * 128


class CubeConvolution(Convolution):
    """bfloat16 is too coarse for the mixing, and a GPU has its own methods, so they go direct."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight, bias)
        self._planes: list[nn.Module] = []

    def forward(self, input: Tensor) -> Tensor:
        pays = (
            input.is_cpu and input.dtype == torch.float32 and self.weight.numel() >= LEAST_WEIGHTS
        )
        if not pays or input.shape[2] % 4:
            return super().forward(input)
        batch, _, length, height, width = input.shape
        output = input.new_empty(batch, length, height, width, len(self.bias)).movedim(-1, 1)
        frames = input.unbind(2)
        blank = torch.zeros_like(frames[0])
        padded = blank, *frames, blank
        for first in range(0, length, 4):
            self._four_frames(padded[first : first + 6], output[:, :, first : first + 4].unbind(2))
        return output

    def _four_frames(self, x: tuple[Tensor, ...], y: tuple[Tensor, ...]) -> None:
        even, odd = x[4].sub(x[2], alpha=4), x[3].sub(x[1], alpha=4)
        near, far = x[4] - x[2], x[3] - x[1]
        mixed = (
            near.add(x[0] - x[2], alpha=4),
            even + odd,
            even - odd,
            near.add(far, alpha=2),
            near.sub(far, alpha=2),
            (x[5] - x[3]).sub_(far, alpha=4),
        )
        m = [plane(frame) for plane, frame in zip(self._mixed_kernels(), mixed, strict=True)]
        total, gap = m[1] + m[2], m[1].sub_(m[2])
        wide_total, wide_gap = m[3] + m[4], m[3].sub_(m[4])
        torch.add(m[0].add_(total), wide_total, out=y[0]).relu_()
        torch.add(gap, wide_gap, alpha=2, out=y[1]).relu_()
        torch.add(total, wide_total, alpha=4, out=y[2]).relu_()
        torch.add(m[5].add_(gap), wide_gap, alpha=8, out=y[3]).relu_()

    def _mixed_kernels(self) -> list[nn.Module]:
        if not self._planes:
            mix = torch.tensor(KERNEL_MIX, dtype=torch.float64)
            kernels = torch.einsum("mt,oithw->moihw", mix, self.weight.to_dense().double()).float()
            # Every output frame includes the second product once, so it carries the bias.
            self._planes = [
                Convolution(kernel, self.bias * (place == 1), then="none")
                for place, kernel in enumerate(kernels)
            ]
        return self._planes
