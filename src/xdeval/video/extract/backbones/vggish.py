"""VGGish: Hershey et al., "CNN Architectures for Large-Scale Audio Classification", ICASSP 2017.

The key names are those of harritaylor/torchvggish.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from xdeval.accel.frozen import Convolution, FullyConnected
from xdeval.accel.pooling import MaxPool
from xdeval.arrays import Array
from xdeval.assets import Asset
from xdeval.video.decode.snippets import Snippet
from xdeval.video.decode.sound import SAMPLE_RATE, WINDOW_SAMPLES
from xdeval.video.extract.backbones.base import PublishedBackbone, Weights

FRAME_SAMPLES, HOP_SAMPLES, FFT_SAMPLES = 400, 160, 512
BANDS, LOWEST_HERTZ, HIGHEST_HERTZ = 64, 125, 7500
LOG_OFFSET = 0.01
# Each layer's number in the checkpoint, and its outputs.
CONVOLUTIONS = {0: 64, 3: 128, 6: 256, 8: 256, 11: 512, 13: 512}
POOLS_AFTER = (0, 3, 8, 13)
FULLY_CONNECTED = {0: 4096, 2: 4096, 4: 128}


class AudioBackbone(PublishedBackbone):
    width, folder, file_ending = 128, "vggish-features", "vggish"
    listens, most_crops = True, 1
    published = Asset(
        "harritaylor/torchvggish",
        "v0.1",
        "vggish-10086976.pth",
        "10086976245803799d9194e9a73d9b6c1549c71d1b80106f5cade5608a561f4b",
        url="https://github.com/harritaylor/torchvggish/releases/download/v0.1/vggish-10086976.pth",
    )

    @staticmethod
    def build(weights: Weights) -> nn.Module:
        return VGGish(weights)

    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        silence = np.zeros(WINDOW_SAMPLES)
        patches = [log_mel(silence if s.sound is None else s.sound) for s in snippets]
        batch = torch.from_numpy(np.array(patches)).to(self.device, self.dtype)
        rows: Tensor = self.network(batch[:, None])
        return rows


class VGGish(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.layers, self.head, inputs = nn.Sequential(), nn.Sequential(), 1
        for number, outputs in CONVOLUTIONS.items():
            kernel = weights.layer(f"features.{number}", outputs, inputs, 3, 3)
            self.layers.append(Convolution(*kernel))
            if number in POOLS_AFTER:
                self.layers.append(MaxPool((2, 2), (2, 2)))
            inputs = outputs
        inputs *= 6 * 4
        for number, outputs in FULLY_CONNECTED.items():
            matrix = weights.layer(f"embeddings.{number}", outputs, inputs)
            self.head.append(FullyConnected(*matrix, "relu"))
            inputs = outputs

    def forward(self, patches: Tensor) -> Tensor:
        """(batch, 1, 96, 64) to (batch, 128), with the last ReLU and no PCA."""
        features: Tensor = self.head(self.layers(patches).movedim(1, -1).flatten(1))
        return features


def _mel_filters() -> Array:
    """(frequencies, bands): triangles that are evenly spaced on the mel scale."""
    # The scale's constant factor cancels in the interpolation.
    bins = np.log1p(np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE) / 700)
    corners = np.linspace(np.log1p(LOWEST_HERTZ / 700), np.log1p(HIGHEST_HERTZ / 700), BANDS + 2)
    return np.stack([np.interp(bins, at, (0, 1, 0)) for at in sliding_window_view(corners, 3)], 1)


_FILTERS = _mel_filters()
_WINDOW = np.hanning(FRAME_SAMPLES + 1)[:-1]


def log_mel(samples: Array) -> Array:
    """Mono sound at 16 kHz to (frames, 64), a frame every 10 ms."""
    frames = sliding_window_view(samples, FRAME_SAMPLES)[::HOP_SAMPLES]
    magnitudes = np.abs(np.fft.rfft(frames * _WINDOW, FFT_SAMPLES))
    # Not `@`, which would wake NumPy's own threads, and they would spin against PyTorch's.
    bands: Array = np.log(np.einsum("tf,fb->tb", magnitudes, _FILTERS) + LOG_OFFSET)
    return bands.astype(np.float32)
