"""Read a label file of either kind, and refuse one that gives no AP."""

from pathlib import Path

from xdeval.arrays import require_within_limit
from xdeval.benchmark.catalog import SNIPPET_FRAMES, XD_FPS
from xdeval.benchmark.label_rows import read_rows
from xdeval.benchmark.label_tables import is_events_header, read_events
from xdeval.benchmark.labels import MAX_FPS, Annotations, Event, VideoLabels
from xdeval.errors import InputError, listing, naming
from xdeval.tabular.table import find_table


def read_annotations(
    path: Path, *, fps: float | None = None, resampled: bool = False
) -> Annotations:
    """`fps` is the videos' own rate. `resampled` says that xdeval scored them at 24 a second."""
    if fps is not None and not 0 < fps < MAX_FPS:
        raise InputError(f"--fps must be above 0 and below {MAX_FPS:,}, not {fps}")
    with naming(path):
        if table := find_table(path, is_events_header):
            annotations = read_events(table, fps, XD_FPS if resampled else None)
        else:
            annotations = read_rows(path, fps)
        videos = annotations.videos.values()
        if empty := [video.id for video in videos if video.named_violent and not video.events]:
            raise InputError(f"no interval for violent {listing(empty)}; add each start and end")
        if not any(video.events for video in videos):
            raise InputError(
                "has no violent interval, so AP is undefined. Write rows of `id start end ...`, "
                "or a CSV with the columns video, start_frame, end_frame"
            )
        require_within_limit(sum(video.frame_count or 0 for video in videos) / SNIPPET_FRAMES)
        for video in videos if resampled else ():
            _resample(video, in_seconds=annotations.in_seconds)
    return annotations


def _resample(video: VideoLabels, *, in_seconds: bool) -> None:
    if video.fps is None and video.events and not in_seconds:
        raise InputError(
            f"counts frames, and xdeval read {video.id} at {XD_FPS} frames a second, whatever its "
            "own rate; give that with --fps or in an fps column, or label in seconds"
        )
    if video.fps != XD_FPS:
        video.frame_count = None  # Its length is then that of its scores.
        if video.fps and not in_seconds:
            video.events = [_scaled(event, XD_FPS / video.fps) for event in video.events]
    video.fps = XD_FPS


def _scaled(event: Event, scale: float) -> Event:
    start = round(event.start * scale)
    return Event(start, max(round(event.end * scale), start + 1), event.kind)
