"""How `xdeval extract` made a video's features: a record stored beside their files."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from xdeval.errors import InputError, naming
from xdeval.features.index import FeatureIndex
from xdeval.features.stored import StoredVideo
from xdeval.files import open_text, write_text
from xdeval.timebase import SNIPPET_FRAMES

RECORD_VERSION = 1
# Raise this whenever the same video and weights would give other features.
RECIPE_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Equal recipes give the same features from the same video."""

    network: str
    """rgb, flow, c3d, audio or hf."""
    checksum: str
    """Of the weights, as ALGORITHM:DIGEST."""
    crops: int
    precision: str
    version: int = RECIPE_VERSION
    # These only say where to look for the weights.
    model: str | None = field(default=None, compare=False)
    revision: str | None = field(default=None, compare=False)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Recipe":
        try:
            return cls(**values)
        except TypeError:
            raise InputError("holds a recipe that this xdeval cannot read; upgrade it") from None

    def differences(self, other: "Recipe") -> str:
        pairs = (
            (each.name, getattr(self, each.name), getattr(other, each.name))
            for each in fields(self)
            if each.compare
        )
        return ", ".join(f"{name} {a} against {b}" for name, a, b in pairs if a != b)


@dataclass(frozen=True, kw_only=True)
class Record:
    recipe: Recipe
    video_checksum: str
    files: dict[str, str] = field(default_factory=dict)
    """Each feature file's checksum by its name. Empty while the files are being replaced."""
    snippets: int = 0
    notes: list[str] = field(default_factory=list)
    damaged: bool = False


def record_path(feature_file: Path) -> Path:
    """ID.recipe.json, for ID__0.npy or ID__vggish.npy."""
    return feature_file.with_name(f"{feature_file.name.rpartition('__')[0]}.recipe.json")


def write_record(path: Path, record: Record) -> None:
    values = {"format_version": RECORD_VERSION, **asdict(record)}
    write_text(path, json.dumps(values, indent=2) + "\n")


def read_record(path: Path) -> Record | None:
    if not path.exists():
        return None
    with naming(path), open_text(path) as file:
        try:
            values = json.load(file)
            version = values.pop("format_version")
            if version == RECORD_VERSION:
                return Record(**values | {"recipe": Recipe(**values["recipe"])})
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError("is damaged; delete it and its features, and extract again") from None
        raise InputError(
            f"is in record format {version}, and this xdeval reads {RECORD_VERSION}; upgrade it"
        )


def is_resampled(index: FeatureIndex, streams: Iterable[str], stride: int | None) -> bool:
    """Whether rows are snippets at 24 frames a second, whatever the videos' own rate was."""
    first_files = (next(iter(index.files(stream).values()))[0] for stream in streams)
    return stride == SNIPPET_FRAMES and any(record_path(file.path).exists() for file in first_files)


def stream_recipes(videos: Sequence[StoredVideo]) -> dict[str, dict[str, Any]]:
    """The recipe of each stream that xdeval extracted."""
    recipes = {}
    for streams in zip(*(video.streams for video in videos), strict=True):
        if recipe := stream_recipe(stream.arrays[0].path for stream in streams):
            recipes[streams[0].stream] = recipe
    return recipes


def require_same_weights(
    detector: str, trained_on: Mapping[str, Mapping[str, Any]], videos: Sequence[StoredVideo]
) -> None:
    """Features of the right width from other weights would be scored without complaint."""
    for stream, found in stream_recipes(videos).items() if trained_on else ():
        if stream in trained_on and found["checksum"] != trained_on[stream].get("checksum"):
            raise InputError(
                f"these {stream} features were extracted with other weights than those that "
                f"{detector} was trained on; extract them again with the same `streams=`"
            )


def stream_recipe(files: Iterable[Path]) -> dict[str, Any] | None:
    """The one recipe of a stream's files, or None if they were not extracted by xdeval."""
    examples: dict[Recipe | None, Path] = {}
    for path, file in {record_path(file): file for file in files}.items():
        record = read_record(path)
        if record and not record.files:
            raise InputError(f"{file}: its extraction was cut short; run xdeval extract again")
        examples.setdefault(record.recipe if record else None, file)
    if len(examples) > 1:
        (first, one), (second, other), *_ = examples.items()
        reason = first.differences(second) if first and second else "only one has a recipe"
        raise InputError(
            f"{one} and {other} were made in different ways ({reason}); "
            "extract all the videos with the same options"
        )
    recipe = next(iter(examples), None)
    return asdict(recipe) if recipe else None
