"""What a label file says of each video."""

from dataclasses import dataclass, field
from pathlib import Path

from xdeval.benchmark.catalog import XD_FPS
from xdeval.benchmark.ids import codes_of, is_named_violent, video_name
from xdeval.errors import InputError
from xdeval.tabular.cells import parse_count

NORMAL_CLASSES = ("normal", "a", "0", "none", "nonviolent", "nonviolence")
MAX_FPS = 10_000


@dataclass(frozen=True)
class Event:
    start: int
    end: int
    kind: str = ""


@dataclass
class VideoLabels:
    id: str
    events: list[Event] = field(default_factory=list)
    frame_count: int | None = None
    named_violent: bool = False
    fps: float | None = None


@dataclass(frozen=True)
class Annotations:
    path: Path
    videos: dict[str, VideoLabels]
    """By join key, in the file's order."""
    in_seconds: bool = False
    """Events that were in seconds are [start, end) under every protocol."""

    @property
    def fps(self) -> float | None:
        """The frame rate, if the file knows just one."""
        rates = {video.fps for video in self.videos.values()} - {None}
        return rates.pop() if len(rates) == 1 else None

    @property
    def lists_normal_videos(self) -> bool:
        return any(not video.events for video in self.videos.values())

    @property
    def has_lengths(self) -> bool:
        return all(video.frame_count for video in self.videos.values())


def parse_frame_count(text: str) -> int:
    if (count := parse_count(text)) < 1:
        raise InputError(f"has {count} frames; correct its frame count")
    return count


def new_video(name: str, fps: float | None = None) -> VideoLabels:
    rate = fps or (XD_FPS if codes_of(name) else None)
    return VideoLabels(video_name(name), named_violent=is_named_violent(name), fps=rate)


def checked_event(video: VideoLabels, start: int, end: int, kind: str) -> Event:
    if not 0 <= start <= end:
        raise InputError(f"{start} to {end} is not an interval; give 0 <= start <= end")
    if codes_of(video.id) == ("A",):
        raise InputError("has an interval, but its id says it is normal; correct one of them")
    return Event(start, end, kind)
