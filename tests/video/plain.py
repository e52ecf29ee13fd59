"""The networks as their papers describe them, in PyTorch's stock operations, with random weights
under the public checkpoints' key names."""

import math

import numpy as np
import torch
from scipy import signal
from torch.nn import functional as F

# GoogLeNet's table: 1x1, 3x3 reduce, 3x3, "5x5" reduce, "5x5" and pool projection.
INCEPTION = """
3b 64 96 128 16 32 32     3c 128 128 192 32 96 64    4b 192 96 208 16 48 64
4c 160 112 224 24 64 64   4d 128 128 256 24 64 64    4e 112 144 288 32 64 64
4f 256 160 320 32 128 128 5b 256 160 320 32 128 128  5c 384 192 384 48 128 128
"""


class Random(dict):
    """A state_dict that draws each tensor when a forward pass first asks for it."""

    def __init__(self, seed):
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)

    def between(self, key, low, high, *shape):
        if key not in self:
            self[key] = torch.empty(shape).uniform_(low, high, generator=self.generator)
        return self[key]

    def kernel(self, name, *shape):
        bound = math.sqrt(6 / math.prod(shape[1:]))
        return self.between(f"{name}.weight", -bound, bound, *shape)

    def layer(self, name, *shape):
        return self.kernel(name, *shape), self.between(f"{name}.bias", -0.1, 0.1, shape[0])


def _same(x, sizes, strides):
    """TensorFlow's SAME padding."""
    padding = []
    for length, size, stride in zip(x.shape[2:], sizes, strides, strict=True):
        total = max((math.ceil(length / stride) - 1) * stride + size - length, 0)
        padding = [total // 2, total - total // 2, *padding]
    return F.pad(x, padding)


def i3d(weights, x):
    def unit(name, x, outputs, size=1, stride=1):
        kernel = weights.kernel(f"{name}.conv3d", outputs, x.shape[1], size, size, size)
        x = F.conv3d(_same(x, [size] * 3, [stride] * 3), kernel, stride=stride)
        ranges = {"running_mean": (-0.2, 0.2), "running_var": (0.7, 1.4)}
        ranges |= {"weight": (0.7, 1.2), "bias": (-0.2, 0.2)}
        norm = {k: weights.between(f"{name}.bn.{k}", *ranges[k], outputs) for k in ranges}
        return F.batch_norm(x, **norm, eps=0.001).relu()

    def pool(x, sizes, strides):
        return F.max_pool3d(_same(x, sizes, strides), sizes, strides)

    x = pool(unit("Conv3d_1a_7x7", x, 64, 7, 2), (1, 3, 3), (1, 2, 2))
    x = pool(unit("Conv3d_2c_3x3", unit("Conv3d_2b_1x1", x, 64), 192, 3), (1, 3, 3), (1, 2, 2))
    for block, *widths in np.reshape(INCEPTION.split(), (-1, 7)):
        name, (a, b, c, d, e, f) = f"Mixed_{block}", map(int, widths)
        branches = [
            unit(f"{name}.b0", x, a),
            unit(f"{name}.b1b", unit(f"{name}.b1a", x, b), c, 3),
            unit(f"{name}.b2b", unit(f"{name}.b2a", x, d), e, 3),
            unit(f"{name}.b3b", pool(x, (3, 3, 3), (1, 1, 1)), f),
        ]
        x = torch.cat(branches, 1)
        if size := {"3c": 3, "4f": 2}.get(block):
            x = pool(x, [size] * 3, [2] * 3)
    return F.avg_pool3d(x, (2, 7, 7)).flatten(1)


def c3d(weights, x):
    for stage, outputs in enumerate([64, 128, 256, 512, 512], 1):
        for letter in "ab" if stage > 2 else "a":
            kernel = weights.layer(f"conv{stage}{letter}.conv", outputs, x.shape[1], 3, 3, 3)
            x = F.conv3d(x, *kernel, padding=1).relu()
        x = F.max_pool3d(x, (1, 2, 2) if stage == 1 else 2, padding=(0, 1, 1) if stage == 5 else 0)
    return F.linear(x.flatten(1), *weights.layer("fc6", 4096, 8192)).relu()


def vggish(weights, x):
    number = 0
    for stage in [64], [128], [256, 256], [512, 512]:
        for outputs in stage:
            kernel = weights.layer(f"features.{number}", outputs, x.shape[1], 3, 3)
            x, number = F.conv2d(x, *kernel, padding=1).relu(), number + 2
        x, number = F.max_pool2d(x, 2), number + 1
    x = x.permute(0, 2, 3, 1).flatten(1)
    for place, outputs in enumerate([4096, 4096, 128]):
        x = F.linear(x, *weights.layer(f"embeddings.{2 * place}", outputs, x.shape[1])).relu()
    return x


def log_mel(samples):
    def mel(hertz):
        return 1127 * np.log(1 + hertz / 700)

    window = signal.get_window("hann", 400)
    hertz, _, spectra = signal.stft(
        samples.astype(float), 16_000, window, 400, 240, 512, boundary=None, padded=False
    )
    step = (mel(7500) - mel(125)) / 65
    centres = mel(125) + step * np.arange(1, 65)
    triangles = np.maximum(0, 1 - abs(mel(hertz)[:, None] - centres) / step)
    return np.log(abs(spectra.T) * window.sum() @ triangles + 0.01)


NETWORKS = {
    "rgb": (i3d, (3, 16, 224, 224)),
    "flow": (i3d, (2, 16, 224, 224)),
    "c3d": (c3d, (3, 16, 112, 112)),
    "audio": (vggish, (1, 96, 64)),
}
