"""Label files that are a table with a row for each event."""

import re
from collections.abc import Sequence

from xdeval.benchmark.ids import join_key
from xdeval.benchmark.labels import (
    MAX_FPS,
    NORMAL_CLASSES,
    Annotations,
    VideoLabels,
    checked_event,
    new_video,
    parse_frame_count,
)
from xdeval.errors import InputError, naming
from xdeval.tabular.cells import parse_count, parse_number, parse_seconds
from xdeval.tabular.columns import (
    UNCLEAR_SPAN_UNIT,
    VIDEO_COLUMN,
    find_column,
    find_span_columns,
)
from xdeval.tabular.table import Table

_CLASS_COLUMN = ("class|category|class_name", "label|type|event|event_type")
_FRAMES_COLUMN = ("(n|num|total)_?frames|frames|frame_count",)


def is_events_header(names: Sequence[str]) -> bool:
    return find_column(names, VIDEO_COLUMN) is not None and find_span_columns(names) is not None


def read_events(table: Table, fps: float | None, scored_fps: float | None) -> Annotations:
    """Seconds become frames at `scored_fps`, or without that, at each video's own rate."""
    video_place = find_column(table.names, VIDEO_COLUMN) or 0
    unit, start_place, end_place = find_span_columns(table.names) or ("", 0, 0)
    optional = [find_column(table.names, names) for names in (_CLASS_COLUMN, _FRAMES_COLUMN)]
    fps_place = find_column(table.names, ("fps|frame_?rate",))
    rows = list(table.rows())
    times = [cells[place] for _, cells in rows for place in (start_place, end_place)]
    if unit == "unknown" and not any(
        ":" in time or re.search(r"\.\d*[1-9]", time) for time in times
    ):
        raise InputError(UNCLEAR_SPAN_UNIT)
    videos: dict[str, VideoLabels] = {}
    for number, cells in rows:
        new = new_video(cells[video_place], fps)
        video = videos.setdefault(join_key(new.id), new)
        kind, frames, own_rate = (
            "" if place is None else cells[place] for place in (*optional, fps_place)
        )
        start, end = cells[start_place], cells[end_place]
        with naming(f"line {number}: {new.id}".rstrip(": ")):
            if not join_key(new.id):
                raise InputError("names no video; fill the name in, or remove the line")
            if video.id.casefold() != new.id.casefold():
                raise InputError(f"cannot be told from {video.id}; spell them alike, or rename one")
            if frames:
                video.frame_count = parse_frame_count(frames)
            if own_rate:
                video.fps = _frame_rate(own_rate)
            if kind and join_key(kind) in NORMAL_CLASSES:
                continue
            video.named_violent |= bool(kind)
            if {start, end} <= {"", "-1", "-1.0"}:
                continue
            if unit == "frame":
                video.events.append(
                    checked_event(video, parse_count(start), parse_count(end), kind)
                )
            else:
                frames_span = _to_frames(start, end, scored_fps or video.fps)
                video.events.append(checked_event(video, *frames_span, kind))
    return Annotations(table.path, videos, in_seconds=unit != "frame")


def _frame_rate(cell: str) -> float:
    if not 0 < (rate := parse_number(cell)) < MAX_FPS:
        raise InputError(f"{cell} is not a frame rate; correct it")
    return rate


def _to_frames(start: str, end: str, fps: float | None) -> tuple[int, int]:
    if fps is None:
        raise InputError(
            "its times are in seconds; give the frame rate at which it was scored, "
            "with --fps or in an fps column"
        )
    first, last = parse_seconds(start), parse_seconds(end)
    if not 0 <= first < last < 1e9:
        raise InputError(f"{start} to {end} is not an interval; give 0 <= start < end")
    return round(first * fps), max(round(last * fps), round(first * fps) + 1)
