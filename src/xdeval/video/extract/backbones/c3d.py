"""C3D: Tran et al., "Learning Spatiotemporal Features with 3D Convolutional Networks", ICCV 2015.

The key names are those of MMAction2.
"""

from torch import Tensor, nn
from torch.nn import functional

from xdeval.video.extract.backbones.layers import FullyConnected, MaxPool, Weights
from xdeval.video.extract.backbones.winograd import CubeConvolution

CHANNELS = {"1a": 64, "2a": 128, "3a": 256, "3b": 256, "4a": 512, "4b": 512, "5a": 512, "5b": 512}
POOLS_AFTER = {"1a": (1, 2, 2), "2a": (2, 2, 2), "3b": (2, 2, 2), "4b": (2, 2, 2)}


class C3D(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.layers, inputs = nn.Sequential(), 3
        for name, outputs in CHANNELS.items():
            kernel = weights.layer(f"conv{name}.conv", outputs, inputs, 3, 3, 3)
            self.layers.append(CubeConvolution(*kernel))
            if size := POOLS_AFTER.get(name):
                self.layers.append(MaxPool(size, size))
            inputs = outputs
        self.last_pool = MaxPool((2, 2, 2), (2, 2, 2))
        self.fc6 = FullyConnected(*weights.layer("fc6", 4096, 8192))

    def forward(self, clips: Tensor) -> Tensor:
        """(batch, 3, 16, 112, 112), less the mean colour, to fc6 after its ReLU: (batch, 4096)."""
        maps = self.last_pool(functional.pad(self.layers(clips), (1, 0, 1, 0)))
        features: Tensor = self.fc6(maps.flatten(1))
        return features
