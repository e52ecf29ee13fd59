"""The files of a Hugging Face model, from the Hub or from a folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from xdeval.errors import DownloadError, require_extra
from xdeval.video.extract.backbones.weights import WeightsError

SETTINGS = ["config.json", "preprocessor_config.json", "processor_config.json"]
# In order of preference. OpenAI's CLIP models have only the second.
WEIGHT_FORMATS = ["model*.safetensors*", "pytorch_model*.bin*"]


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    revision: str | None
    files: list[Path]
    """All that decides the features: the weights, and how pictures are prepared."""


def find_snapshot(model: str, revision: str | None = None) -> Snapshot:
    require_extra("transformers", extra="video", purpose=f"The stream hf:{model}")
    local = os.path.isdir(model)
    for pattern in WEIGHT_FORMATS:
        folder = Path(model) if local else _download(model, revision, [*SETTINGS, pattern])
        if weights := sorted(folder.glob(pattern)):
            settings = [folder / name for name in SETTINGS if (folder / name).exists()]
            return Snapshot(folder, None if local else folder.name, settings + weights)
    raise WeightsError(f"{model}: holds no Transformers weights; give a model such as CLIP")


def _download(model: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, revision=revision, allow_patterns=patterns))
    except Exception as error:  # The Hub's errors share no base class with its HTTP client's.
        raise DownloadError(
            f"{model} is no folder, and cannot be had from the Hugging Face Hub "
            f"({type(error).__name__}); check the name and the network, or give its folder "
            "with `weights={STREAM: DIR}`"
        ) from None
