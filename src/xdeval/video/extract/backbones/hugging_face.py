"""The image side of a Hugging Face image-text model, shown each snippet's middle frame."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoImageProcessor, AutoModel

from xdeval.accel.linear import linear
from xdeval.arrays import Array
from xdeval.errors import InputError
from xdeval.features.streams import StreamSpec
from xdeval.timebase import SNIPPET_FRAMES
from xdeval.video.decode.pictures import crop
from xdeval.video.decode.snippets import Snippet
from xdeval.video.extract.backbones.base import Backbone, ClipBackbone

PICTURES_AT_ONCE = 10


class ImageText(Backbone):
    """Crop 0 is the whole frame, framed by the model's own processor. The rest are corners."""

    def __init__(self, folder: Path, spec: StreamSpec, device: str) -> None:
        self._model, self._processor = _load(folder)
        super().__init__(self._model, spec, device)
        for layer in self.network.modules():
            if type(layer) is nn.Linear:
                layer.forward = partial(linear, weight=layer.weight, bias=layer.bias)  # type: ignore[method-assign]
        size = dict(getattr(self._processor, "size", None) or {})
        self._crop_side = size.get("shortest_edge") or size.get("height") or ClipBackbone.side
        self.side = self._crop_side * ClipBackbone.side // ClipBackbone.crop_side
        try:
            with torch.inference_mode():
                trial = self._rows([np.zeros((self.side, self.side, 3), np.uint8)])
        except (AttributeError, TypeError, ValueError):
            trial = None
        if not isinstance(trial, Tensor) or trial.ndim != 2 or len(trial) != 1:
            raise InputError("gives no single vector for a picture; use a model such as CLIP")

    def embed(self, snippets: Sequence[Snippet]) -> Tensor:
        frames = [snippet.pictures[SNIPPET_FRAMES // 2][self.side] for snippet in snippets]
        views = [
            crop(frame, self._crop_side, number) if number else frame
            for frame in frames
            for number in range(self.crops)
        ]
        starts = range(0, len(views), PICTURES_AT_ONCE)
        return torch.cat([self._rows(views[at : at + PICTURES_AT_ONCE]) for at in starts])

    def _rows(self, views: list[Array]) -> Tensor:
        inputs = self._processor(images=list(map(Image.fromarray, views)), return_tensors="pt")
        output = self._model.get_image_features(**inputs.to(device=self.device, dtype=self.dtype))
        rows: Tensor = output.pooler_output
        return rows


def _load(folder: Path) -> tuple[Any, Any]:
    try:
        # The backends resize differently, and the default depends on what is installed.
        processor = AutoImageProcessor.from_pretrained(
            folder, backend="pil", trust_remote_code=False
        )
        model, report = AutoModel.from_pretrained(
            folder, weights_only=True, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # Transformers and its file readers raise nearly anything.
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"cannot be loaded ({reason}); use a model such as CLIP") from None
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"lacks {missing[0]}, which would be left random; use a whole model")
    if hasattr(model, "text_model"):
        del model.text_model
    return model, processor
