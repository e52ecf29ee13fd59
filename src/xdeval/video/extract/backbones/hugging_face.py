"""The picture side of an image-text or video-text model in Hugging Face's format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from xdeval.accel.frozen import freeze_linear_layers
from xdeval.arrays import Array
from xdeval.errors import InputError
from xdeval.features.streams import StreamSpec
from xdeval.hub import Snapshot, find_snapshot, load_model, reading_model
from xdeval.timebase import SNIPPET_FRAMES
from xdeval.video.decode.pictures import crop
from xdeval.video.decode.snippets import Snippet
from xdeval.video.extract.backbones.base import Backbone, ClipBackbone, loading, require_checksum
from xdeval.video.extract.backbones.vision_transformers import own_encoder


class Encoder(Protocol):
    width: int
    size: int
    """The side of the square that it takes."""
    frames: int
    """How many pictures make one clip."""

    @property
    def clips_at_once(self) -> int: ...

    def encode(self, pictures: list[Array]) -> Tensor:
        """The pictures of some clips, one clip after another, to a row for each clip."""


class HubBackbone(Backbone):
    """An image model sees the middle frame, and a video model sees frames spread over the snippet.

    Crop 0 is the whole frame. The others are its corners.
    """

    takes_model = True

    def __init__(self, spec: StreamSpec, device: str, snapshot: Snapshot) -> None:
        super().__init__(spec, device)
        own = own_encoder(snapshot)
        self._encoder: Encoder = (
            own.to(self.device, self.dtype)
            if own
            else TransformersEncoder(snapshot.folder, self.device, self.dtype)
        )
        self.width, count = self._encoder.width, self._encoder.frames
        self.side = self._encoder.size * ClipBackbone.side // ClipBackbone.crop_side
        spread = tuple(SNIPPET_FRAMES * at // count for at in range(count))
        self.frames = spread if count > 1 else (SNIPPET_FRAMES // 2,)

    @classmethod
    def identified(cls, spec: StreamSpec, given: Path | None) -> StreamSpec:
        with loading(given or spec.model):
            snapshot = _snapshot(spec, given)
            revision = snapshot.revision or spec.revision
            return replace(spec, checksum=snapshot.checksum(), revision=revision)

    @classmethod
    def load(cls, spec: StreamSpec, given: Path | None, device: str) -> Self:
        weights = given or spec.model
        with loading(weights):
            snapshot = _snapshot(spec, given)
            checksum = snapshot.checksum()
        require_checksum(spec, weights, checksum)
        with loading(weights):
            return cls(spec, device, snapshot)

    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        encoder = self._encoder
        views = [
            crop(picture, encoder.size, number) if number else picture
            for snippet in snippets
            for number in range(self.crops)
            for picture in self.pictures(snippet)
        ]
        step = encoder.clips_at_once * encoder.frames
        return torch.cat(
            [encoder.encode(views[at : at + step]) for at in range(0, len(views), step)]
        )


class TransformersEncoder:
    """Any image-text model that Transformers has, with each picture framed by its own processor."""

    frames, clips_at_once = 1, 10

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import AutoImageProcessor

        with reading_model():
            # The backends resize differently, and the default depends on what is installed.
            self._processor = AutoImageProcessor.from_pretrained(
                folder, backend="pil", trust_remote_code=False
            )
        model = load_model(folder)
        if hasattr(model, "text_model"):
            del model.text_model
        self._model, self._place = model.to(device, dtype), {"device": device, "dtype": dtype}
        freeze_linear_layers(model)
        size = dict(getattr(self._processor, "size", None) or {})
        self.size = size.get("shortest_edge") or size.get("height") or ClipBackbone.side
        try:
            with torch.inference_mode():
                trial = self.encode([np.zeros((self.size, self.size, 3), np.uint8)])
        except (AttributeError, TypeError, ValueError):
            trial = None
        if not isinstance(trial, Tensor) or trial.ndim != 2 or len(trial) != 1:
            raise InputError("gives no single vector for a picture; use a model such as CLIP")
        self.width = trial.shape[1]

    def encode(self, pictures: list[Array]) -> Tensor:
        inputs = self._processor(images=list(map(Image.fromarray, pictures)), return_tensors="pt")
        rows: Tensor = self._model.get_image_features(**inputs.to(**self._place)).pooler_output
        return rows


def _snapshot(spec: StreamSpec, given: Path | None) -> Snapshot:
    if given and not os.path.isdir(given):
        raise InputError("is not a folder; give the folder that holds the model's config.json")
    return find_snapshot(str(given or spec.model), spec.revision)
