"""Inception I3D: Carreira and Zisserman, "Quo Vadis, Action Recognition?", CVPR 2017.

The key names are those of piergiaj/pytorch-i3d.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.frozen import Convolution
from xdeval.accel.pooling import MaxPool
from xdeval.accel.winograd import CubeConvolution
from xdeval.arrays import Array
from xdeval.assets import Asset
from xdeval.errors import MissingExtraError, require_extra
from xdeval.timebase import SNIPPET_FRAMES
from xdeval.video.decode.snippets import Snippet
from xdeval.video.extract.backbones.base import ClipBackbone, Weights

REPOSITORY = "piergiaj/pytorch-i3d", "05783d11f9632b25fe3d50395a9c9bb51f848d6d"
MOST_FLOW_PIXELS = 20
BATCH_NORM_EPSILON = 1e-3
# A block's channels: direct, into and out of the wide branch, of the narrow one, and pooled.
BLOCKS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}
POOLS_BEFORE = {
    "3b": ((1, 3, 3), (1, 2, 2)),
    "4b": ((3, 3, 3), (2, 2, 2)),
    "5b": ((2, 2, 2), (2, 2, 2)),
}


class RgbBackbone(ClipBackbone):
    width, folder = 1024, "i3d-features/RGB"
    published = Asset(
        *REPOSITORY,
        "models/rgb_imagenet.pt",
        "2609088c2e8c868187c9921c50bc225329a9057ed75e76120e0b4a397a2c7538",
    )

    @staticmethod
    def build(weights: Weights) -> nn.Module:
        return I3D(weights)

    def normalised(self, pixels: Tensor) -> Tensor:
        return pixels.div_(127.5).sub_(1)


class FlowBackbone(ClipBackbone):
    width, folder = 1024, "i3d-features/Flow"
    frames = tuple(range(SNIPPET_FRAMES + 1))
    published = Asset(
        *REPOSITORY,
        "models/flow_imagenet.pt",
        sha256="",
        git_blob="ef0e7c282a102f76b14b52643574b80acba4e475",
    )

    @staticmethod
    def build(weights: Weights) -> nn.Module:
        require_extra("cv2", extra="flow", purpose="Optical flow")
        import cv2

        if not hasattr(cv2, "optflow"):
            raise MissingExtraError(
                "Optical flow needs OpenCV's contrib build. Uninstall opencv-python, and in your "
                'xdeval checkout, run: pip install ".[flow]"'
            )
        return I3D(weights, channels=2)

    def pictures(self, snippet: Snippet) -> list[Array]:
        colour = super().pictures(snippet)
        # OpenCV's TV-L1 gains little from its own threads.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(optical_flow, colour[:-1], colour[1:]))

    def normalised(self, pixels: Tensor) -> Tensor:
        return pixels.div_(MOST_FLOW_PIXELS).clamp_(-1, 1)


def optical_flow(before: Array, after: Array) -> Array:
    """(height, width, 2): how many pixels each point moves right and down, by OpenCV's TV-L1."""
    import cv2

    flow = np.zeros((*before.shape[:2], 2), np.float32)
    if np.array_equal(before, after):  # Sources below 24 frames a second repeat many frames.
        return flow
    first, second = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (before, after))
    return np.asarray(cv2.optflow.DualTVL1OpticalFlow.create().calc(first, second, flow))


class Block(nn.Module):
    def __init__(self, weights: Weights, name: str, inputs: int) -> None:
        super().__init__()
        direct, into_wide, wide, into_narrow, narrow, pooled = BLOCKS[name]
        self.outputs = direct + wide + narrow + pooled

        def unit(key: str, inputs: int, outputs: int, size: int = 1) -> Convolution:
            kind = CubeConvolution if size == 3 else Convolution
            return kind(*_folded(weights, f"Mixed_{name}.{key}", inputs, outputs, size))

        self.branches = nn.ModuleList(
            [
                unit("b0", inputs, direct),
                nn.Sequential(unit("b1a", inputs, into_wide), unit("b1b", into_wide, wide, 3)),
                nn.Sequential(
                    unit("b2a", inputs, into_narrow), unit("b2b", into_narrow, narrow, 3)
                ),
                nn.Sequential(MaxPool((3, 3, 3), (1, 1, 1)), unit("b3b", inputs, pooled)),
            ]
        )

    def forward(self, input: Tensor) -> Tensor:
        return torch.cat([branch(input) for branch in self.branches], dim=1)


class Stem(Convolution):
    """The 7 x 7 x 7 convolution of stride 2.

    It reads each two neighbouring pixels as one with twice the channels, which copies nothing,
    because bfloat16 instructions take channels in pairs and three would waste a quarter of them.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(_paired(functional.pad(weight, (0, 1))), bias, (2, 2, 1), (2, 0, 0))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_paired(functional.pad(input, (2, 4, 2, 3, 0, 1))))


class I3D(nn.Module):
    def __init__(self, weights: Weights, channels: int = 3) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Stem(*_folded(weights, "Conv3d_1a_7x7", channels, 64, 7)),
            MaxPool((1, 3, 3), (1, 2, 2)),
            Convolution(*_folded(weights, "Conv3d_2b_1x1", 64, 64, 1)),
            CubeConvolution(*_folded(weights, "Conv3d_2c_3x3", 64, 192, 3)),
        )
        inputs = 192
        for name in BLOCKS:
            if name in POOLS_BEFORE:
                self.layers.append(MaxPool(*POOLS_BEFORE[name]))
            self.layers.append(block := Block(weights, name, inputs))
            inputs = block.outputs

    def forward(self, clips: Tensor) -> Tensor:
        """(batch, channels, 16, 224, 224) in [-1, 1] to (batch, 1024)."""
        maps: Tensor = self.layers(clips)
        return maps.float().mean(dim=(2, 3, 4))


def _paired(tensor: Tensor) -> Tensor:
    pixels = tensor.movedim(1, -1)
    return pixels.reshape(*pixels.shape[:3], -1, 2 * tensor.shape[1]).movedim(-1, 1)


def _folded(
    weights: Weights, name: str, inputs: int, outputs: int, size: int
) -> tuple[Tensor, Tensor]:
    """The weight and bias of one convolution that includes the batch norm after it."""
    kernel = weights.take(f"{name}.conv3d.weight", outputs, inputs, size, size, size)
    gain, shift, mean, variance = (
        weights.take(f"{name}.bn.{key}", outputs)
        for key in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / (variance + BATCH_NORM_EPSILON).sqrt()
    return kernel * scale.view(-1, 1, 1, 1, 1), shift - mean * scale
