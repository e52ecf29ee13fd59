"""Scores by video id, and xdeval's own file format for them."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from xdeval.arrays import Array, as_numbers
from xdeval.benchmark.catalog import SNIPPET_FRAMES
from xdeval.errors import InputError
from xdeval.files import PathLike, atomic_write
from xdeval.version import __version__

FORMAT_VERSION = 1
METADATA_KEY = "__xdeval__"
Mode = Literal["offline", "online"]
MODES: tuple[Mode, ...] = ("offline", "online")


@dataclass(frozen=True, kw_only=True)
class SystemInfo:
    """What a reader must know before comparing one figure with another."""

    modality: str | None = None
    mode: str | None = None
    selected_on_test: bool = False
    synthetic: bool = False

    def __post_init__(self) -> None:
        if self.mode not in (None, *MODES):
            raise InputError(f"unknown mode {self.mode!r}; choose from {', '.join(MODES)}")
        if not isinstance(self.modality, str | None):
            raise InputError(f"the modality {self.modality!r} must be text, such as 'rgb+audio'")


@dataclass(frozen=True, eq=False)
class ScoreSet:
    values: Mapping[str, Array]
    stride: int | None = SNIPPET_FRAMES
    """Frames to a score, or None for 32 equal segments a video."""
    info: SystemInfo = field(default_factory=SystemInfo)
    fps: float | None = None
    resampled: bool = False
    """The videos were brought to 24 frames a second, as `xdeval extract` does."""


def save_scores(scores: ScoreSet, path: PathLike) -> None:
    """Write an .npz with an array for each id and one JSON string of metadata."""
    metadata = {
        "format_version": FORMAT_VERSION,
        "written_by": f"xdeval {__version__}",
        "stride": scores.stride,
        "fps": scores.fps,
        "resampled": scores.resampled,
        "info": asdict(scores.info),
    }
    arrays = {name: as_numbers(values) for name, values in scores.values.items()}
    arrays[METADATA_KEY] = np.array(json.dumps(metadata))
    # np.savez takes names as keywords, so it cannot save a video called "file".
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def parse_metadata(text: str) -> dict[str, Any]:
    """The stride, frame rate and system information of a file in our format."""
    try:
        metadata = json.loads(text)
        version = metadata["format_version"]
        if version == FORMAT_VERSION:
            stride, fps = metadata.get("stride"), metadata.get("fps")
            return {
                "stride": stride and int(stride),
                "fps": fps and float(fps),
                "resampled": metadata.get("resampled") is True,
                "info": SystemInfo(**metadata.get("info", {})),
            }
    except (ValueError, TypeError, KeyError, OverflowError):
        raise InputError(f"its {METADATA_KEY} entry is damaged; convert the scores again") from None
    raise InputError(
        f"is in score format {version}, and this xdeval reads format {FORMAT_VERSION}; upgrade it"
    )
