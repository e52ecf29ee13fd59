"""Scores as a file holds them, before they meet any labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from xdeval.arrays import Array, as_numbers
from xdeval.errors import InputError, naming
from xdeval.scores.score_set import SystemInfo


@dataclass(frozen=True)
class Track:
    """One video's scores, with their places in time if the file gives them, in any order."""

    values: Array
    starts: Array | None = None
    ends: Array | None = None


@dataclass(frozen=True)
class SavedScores:
    """Either one flat array for all videos, or a track for each name."""

    flat: Array | None = None
    tracks: dict[str, Track] = field(default_factory=dict)
    clock: str = "unknown"
    """The unit of the tracks' starts and ends: "frame", "seconds" or "unknown"."""
    stride: int | None = None
    fps: float | None = None
    resampled: bool = False
    info: SystemInfo = field(default_factory=SystemInfo)


def named_tracks(tracks: Iterable[tuple[str, Track]]) -> dict[str, Track]:
    found: dict[str, Track] = {}
    for name, track in tracks:
        if found.setdefault(name, track) is not track:
            raise InputError(f"{name} appears twice; keep one")
    if not found:
        raise InputError("holds no scores; check the code that wrote it")
    return found


def from_arrays(arrays: Iterable[tuple[Any, Any]]) -> SavedScores:
    tracks = []
    for name, values in arrays:
        with naming(name):
            tracks.append((str(name), Track(as_numbers(values))))
    return SavedScores(tracks=named_tracks(tracks))
