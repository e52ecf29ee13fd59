"""The benchmark's streams: what each network is shown of a snippet."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from xdeval.accel.devices import PRECISIONS
from xdeval.arrays import Array
from xdeval.errors import require_extra
from xdeval.features.streams import StreamSpec
from xdeval.timebase import SNIPPET_FRAMES
from xdeval.video.decode.pictures import crop
from xdeval.video.decode.snippets import Snippet
from xdeval.video.decode.sound import WINDOW_SAMPLES
from xdeval.video.extract.backbones.c3d import C3D
from xdeval.video.extract.backbones.i3d import I3D
from xdeval.video.extract.backbones.layers import Weights
from xdeval.video.extract.backbones.vggish import VGGish, log_mel

# A CPU is fastest with one clip at a time, whose maps stay in its cache.
CLIPS_AT_ONCE = {"cpu": 1, "cuda": 10}
MOST_FLOW_PIXELS = 20
C3D_MEAN_RGB = (104, 117, 128)


class Backbone(ABC):
    side = 0
    """The short side of the pictures that it needs, or 0 if it only listens."""

    def __init__(self, network: nn.Module, spec: StreamSpec, device: str) -> None:
        self.crops, self.device = spec.crops, torch.device(device)
        self.dtype = PRECISIONS[spec.precision]
        self.network = network.to(self.device, self.dtype).eval()

    def __call__(self, snippets: Sequence[Snippet]) -> Array:
        """Float32 features of shape (crops, snippets, width)."""
        # cuDNN would otherwise round float32 to ten bits.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            rows = self.embed(snippets).float().cpu()
        return rows.reshape(len(snippets), self.crops, -1).transpose(0, 1).contiguous().numpy()

    @abstractmethod
    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        """A row for each crop of the first snippet, then of the second, and so on."""


class ClipBackbone(Backbone):
    side, crop_side = 256, 224

    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        clips, rows = self._clips(snippets), []
        while batch := list(islice(clips, CLIPS_AT_ONCE[self.device.type])):
            pixels = torch.from_numpy(np.array(batch)).to(self.device).float()
            rows.append(self.network(self.normalised(pixels).to(self.dtype).movedim(-1, 1)))
        return torch.cat(rows)

    def frames(self, snippet: Snippet) -> list[Array]:
        return [picture[self.side] for picture in snippet.pictures[:SNIPPET_FRAMES]]

    @abstractmethod
    def normalised(self, pixels: Tensor) -> Tensor: ...

    def _clips(self, snippets: Sequence[Snippet]) -> Iterator[list[Array]]:
        for frames in map(self.frames, snippets):
            for number in range(self.crops):
                yield [crop(frame, self.crop_side, number) for frame in frames]


class Rgb(ClipBackbone):
    def normalised(self, pixels: Tensor) -> Tensor:
        return pixels.div_(127.5).sub_(1)


class Flow(ClipBackbone):
    def __init__(self, network: nn.Module, spec: StreamSpec, device: str) -> None:
        require_extra("cv2", extra="flow", purpose="Optical flow")
        from xdeval.video.extract.backbones.flow import optical_flow

        super().__init__(network, spec, device)
        self._between = optical_flow

    def frames(self, snippet: Snippet) -> list[Array]:
        pictures = [picture[self.side] for picture in snippet.pictures]
        # OpenCV's TV-L1 gains little from its own threads.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(self._between, pictures[:-1], pictures[1:]))

    def normalised(self, pixels: Tensor) -> Tensor:
        return pixels.div_(MOST_FLOW_PIXELS).clamp_(-1, 1)


class C3d(ClipBackbone):
    side, crop_side = 128, 112

    def normalised(self, pixels: Tensor) -> Tensor:
        return pixels.sub_(pixels.new_tensor(C3D_MEAN_RGB))


class Audio(Backbone):
    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        silence = np.zeros(WINDOW_SAMPLES)
        patches = [log_mel(silence if s.sound is None else s.sound) for s in snippets]
        batch = torch.from_numpy(np.array(patches)).to(self.device, self.dtype)
        rows: Tensor = self.network(batch[:, None])
        return rows


BACKBONES: dict[str, tuple[type[Backbone], Callable[[Weights], nn.Module]]] = {
    "rgb": (Rgb, I3D),
    "flow": (Flow, lambda weights: I3D(weights, channels=2)),
    "c3d": (C3d, C3D),
    "audio": (Audio, VGGish),
}
