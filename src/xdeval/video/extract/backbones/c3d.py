"""C3D: Tran et al., "Learning Spatiotemporal Features with 3D Convolutional Networks", ICCV 2015.

The weights, their key names and the preparation are MMAction2's. XD-Violence's own C3D features
were made with other weights and another preparation, so the two cannot be mixed.
"""

from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.frozen import FullyConnected
from xdeval.accel.pooling import MaxPool
from xdeval.accel.winograd import CubeConvolution
from xdeval.assets import Asset
from xdeval.video.extract.backbones.base import ClipBackbone, Weights

FILE = "c3d_sports1m_pretrain_20201016-dcc47ddc.pth"
MEAN_RGB = (104, 117, 128)
CHANNELS = {"1a": 64, "2a": 128, "3a": 256, "3b": 256, "4a": 512, "4b": 512, "5a": 512, "5b": 512}
POOLS_AFTER = {"1a": (1, 2, 2), "2a": (2, 2, 2), "3b": (2, 2, 2), "4b": (2, 2, 2)}


class C3dBackbone(ClipBackbone):
    width, folder = 4096, "c3d-features"
    side, crop_side = 128, 112
    published = Asset(
        "open-mmlab/mmaction2",
        "20201016",
        FILE,
        "dcc47ddcdc7dd62eabc24bc70491b47c82b3b1045b864c52f6bdb669243dfcff",
        url=f"https://download.openmmlab.com/mmaction/recognition/c3d/{FILE}",
    )
    as_in_benchmark = False

    @staticmethod
    def build(weights: Weights) -> nn.Module:
        return C3D(weights)

    def normalised(self, pixels: Tensor) -> Tensor:
        return pixels.sub_(pixels.new_tensor(MEAN_RGB))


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
        self.fc6 = FullyConnected(*weights.layer("fc6", 4096, 8192), "relu")

    def forward(self, clips: Tensor) -> Tensor:
        """(batch, 3, 16, 112, 112), less the mean colour, to fc6 after its ReLU: (batch, 4096)."""
        maps = self.last_pool(functional.pad(self.layers(clips), (1, 0, 1, 0)))
        features: Tensor = self.fc6(maps.flatten(1))
        return features
