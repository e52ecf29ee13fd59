"""What a backbone is: the weights that it needs, what it sees of a snippet, and its rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from xdeval.accel.devices import usable_precision
from xdeval.arrays import Array
from xdeval.assets import Asset, checksum_of, fetch
from xdeval.detectors.checkpoints import read_tensors
from xdeval.errors import DownloadError, InputError
from xdeval.features.streams import StreamSpec
from xdeval.timebase import SNIPPET_FRAMES
from xdeval.video.decode.pictures import CROPS, crop
from xdeval.video.decode.snippets import Snippet

# A CPU is fastest with one clip at a time, whose maps stay in its cache.
CLIPS_AT_ONCE = {"cpu": 1, "cuda": 10}


class WeightsError(InputError):
    """A network cannot be loaded, so no video can be processed."""


class Weights:
    """A checkpoint's tensors, handed out only if they have the expected shape."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = tensors

    def take(self, key: str, *shape: int) -> Tensor:
        tensor = self._tensors.get(key)
        if tensor is None or tensor.shape != shape:
            raise InputError(f"has no {key} of shape {shape}; give this network's own weights")
        return tensor.detach().float()

    def layer(self, name: str, *shape: int) -> tuple[Tensor, Tensor]:
        return self.take(f"{name}.weight", *shape), self.take(f"{name}.bias", shape[0])


class Backbone(ABC):
    """Turns snippets into the rows of one stream."""

    width: int
    side = 0
    """The short side of the pictures that it sees."""
    frames: tuple[int, ...] = ()
    """Which of a snippet's frames it sees. No others are converted or scaled."""
    listens = False
    most_crops: ClassVar[int] = CROPS
    takes_model: ClassVar[bool] = False
    """Whether its stream is written as BACKBONE:MODEL."""
    folder: ClassVar[str | None] = None
    """Where the benchmark keeps the stream of its name."""
    file_ending: ClassVar[str | None] = None
    """What follows the id in the name of its file, in place of a crop's number."""

    def __init__(self, spec: StreamSpec, device: str) -> None:
        self.crops, self.device = spec.crops, torch.device(device)
        self.dtype = usable_precision(spec.precision, device)

    @classmethod
    @abstractmethod
    def identified(cls, spec: StreamSpec, given: Path | None) -> StreamSpec:
        """The spec with the checksum of its weights. `given` is the user's own copy of them."""

    @classmethod
    @abstractmethod
    def load(cls, spec: StreamSpec, given: Path | None, device: str) -> "Backbone":
        """With weights that have the spec's checksum."""

    @abstractmethod
    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        """A row for each crop of the first snippet, then of the second, and so on."""

    def __call__(self, snippets: Sequence[Snippet]) -> Array:
        """Float32 features of shape (crops, snippets, width)."""
        with torch.inference_mode():
            rows = self.embed(snippets).float().cpu()
        return rows.reshape(len(snippets), self.crops, -1).transpose(0, 1).contiguous().numpy()

    def pictures(self, snippet: Snippet) -> list[Array]:
        return [snippet.pictures[frame][self.side] for frame in self.frames]


class PublishedBackbone(Backbone):
    """One whose weights are a single pinned file. A stream of another name may use any others."""

    published: ClassVar[Asset]
    as_in_benchmark: ClassVar[bool] = True
    """Whether it follows what is known of how XD-Violence's stream of its name was made."""

    def __init__(self, spec: StreamSpec, device: str, weights: Weights) -> None:
        super().__init__(spec, device)
        self.network = self.build(weights).to(self.device, self.dtype).eval()

    @staticmethod
    @abstractmethod
    def build(weights: Weights) -> nn.Module: ...

    @classmethod
    def identified(cls, spec: StreamSpec, given: Path | None) -> StreamSpec:
        own = given and spec.name != spec.backbone
        checksum = weights_checksum([given]) if given and own else cls.published.checksum
        return replace(spec, checksum=checksum)

    @classmethod
    def load(cls, spec: StreamSpec, given: Path | None, device: str) -> Self:
        if given:
            require_checksum(spec, given, weights_checksum([given], like=spec.checksum))
        path = given or cls._download(spec)
        with loading(path):
            return cls(spec, device, Weights(read_tensors(path)))

    @classmethod
    def _download(cls, spec: StreamSpec) -> Path:
        option = f"`weights={{'{spec.name}': FILE}}`"
        if spec.checksum != cls.published.checksum:
            raise WeightsError(
                f"the stream {spec.name} needs weights with the checksum {spec.checksum}, which "
                f"are not the published ones; give them with {option}"
            )
        try:
            return fetch(cls.published)
        except DownloadError as error:
            reason = str(error).partition("\n")[0]  # The rest is advice about labels.
            raise DownloadError(
                f"{reason}\nDownload it elsewhere, and give it with {option}."
            ) from None


class ClipBackbone(PublishedBackbone):
    """A three-dimensional network, shown square crops of all of a snippet's frames."""

    side, crop_side = 256, 224
    frames = tuple(range(SNIPPET_FRAMES))

    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        clips, rows = self._clips(snippets), []
        while batch := list(islice(clips, CLIPS_AT_ONCE[self.device.type])):
            pixels = torch.from_numpy(np.array(batch)).to(self.device).float()
            rows.append(self.network(self.normalised(pixels).to(self.dtype).movedim(-1, 1)))
        return torch.cat(rows)

    @abstractmethod
    def normalised(self, pixels: Tensor) -> Tensor: ...

    def _clips(self, snippets: Sequence[Snippet]) -> Iterator[list[Array]]:
        for pictures in map(self.pictures, snippets):
            for number in range(self.crops):
                yield [crop(picture, self.crop_side, number) for picture in pictures]


@contextmanager
def loading(weights: object) -> Iterator[None]:
    """Any fault inside is one of these weights, and not of the video at hand."""
    try:
        yield
    except InputError as error:
        raise WeightsError(f"{weights}: {error}") from None


def require_checksum(spec: StreamSpec, weights: object, found: str) -> None:
    if found != spec.checksum:
        raise WeightsError(
            f"{weights}: has the checksum {found}, and the stream {spec.name} needs "
            f"{spec.checksum}. Other weights give features that mean nothing to a detector "
            f"trained on these; give the right ones with `weights={{'{spec.name}': PATH}}`"
        )


def weights_checksum(files: Sequence[Path], *, like: str = "sha256:") -> str:
    try:
        return checksum_of(files, like=like)
    except OSError as error:
        raise WeightsError(
            f"{error.filename}: cannot be read ({error.strerror}); check `weights=`"
        ) from None
