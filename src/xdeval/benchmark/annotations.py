"""Label files: the field's rows of `id [frames] [class] start end ...`, and tables of events."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xdeval.arrays import require_within_limit
from xdeval.benchmark.ids import codes_of, is_named_violent, join_key, video_name
from xdeval.errors import InputError, listing, naming
from xdeval.tabular import (
    END_COLUMNS,
    START_COLUMNS,
    UNCLEAR_SPAN_UNIT,
    VIDEO_COLUMN,
    Table,
    column_name,
    content_lines,
    find_column,
    find_span_columns,
    find_table,
    parse_count,
    parse_number,
    parse_seconds,
)

_CLASS_COLUMN = ("class|category|class_name", "label|type|event|event_type")
_FRAMES_COLUMN = ("(n|num|total)_?frames|frames|frame_count",)
NORMAL_CLASSES = ("normal", "a", "0", "none", "nonviolent", "nonviolence")
_STARTS_A_NUMBER = re.compile(r"[-+\u2212]?\.?\d").match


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


@dataclass(frozen=True)
class Annotations:
    path: Path
    videos: dict[str, VideoLabels]
    """By join key, in the file's order."""
    fps: float | None = None
    """Set when the events were in seconds. They are then [start, end) under every protocol."""

    @property
    def lists_normal_videos(self) -> bool:
        return any(not video.events for video in self.videos.values())

    @property
    def has_lengths(self) -> bool:
        return all(video.frame_count for video in self.videos.values())


def read_annotations(path: Path, *, fps: float | None = None) -> Annotations:
    with naming(path):
        table = find_table(path, _is_events_header)
        annotations = _read_events(table, fps) if table else _read_rows(path)
        videos = annotations.videos.values()
        if empty := [video.id for video in videos if video.named_violent and not video.events]:
            raise InputError(f"no interval for violent {listing(empty)}; add each start and end")
        if not any(video.events for video in videos):
            raise InputError(
                "has no violent interval, so AP is undefined. Write rows of `id start end ...`, "
                "or a CSV with the columns video, start_frame, end_frame"
            )
        require_within_limit(sum(video.frame_count or 0 for video in videos) / 16)
    return annotations


def _read_rows(path: Path) -> Annotations:
    videos: dict[str, VideoLabels] = {}
    for number, line in content_lines(path):
        name, *cells = _split_row(line)
        is_title = not videos and not codes_of(name) and not _holds_intervals(cells)
        if is_title and _lacks_a_column(line):
            raise InputError(f"line {number}: the header needs a video, a start and an end column")
        if is_title and (cells or name.startswith("sep=")):
            continue
        video = _new_video(name)
        with naming(f"line {number}: {video.id}"):
            if videos.setdefault(join_key(video.id), video) is not video:
                raise InputError("is listed twice; put all of a video's intervals on one line")
            _fill_from_cells(video, cells)
    return Annotations(path, videos)


def _split_row(line: str) -> list[str]:
    # Commas separate cells, unless spaces already do: then they group digits or join classes.
    spaced = re.match(r"\s*[^\s,]+\s", line)
    separators = r"(?:[\s;]|,(?=\s))" if spaced else r"[\s;,]"
    cells = re.findall(rf'"([^"]*)"|((?:(?!{separators}).)+)', line)
    return [cell for quoted, bare in cells if (cell := (quoted or bare).strip())] or [""]


def _lacks_a_column(line: str) -> bool:
    names = [column_name(cell) for cell in re.split(r"[,;\t]", line)]
    patterns = [
        p for columns in (START_COLUMNS, END_COLUMNS) for ps in columns.values() for p in ps
    ]
    return (
        len(names) > 1 and find_column(names, patterns) is not None and not _is_events_header(names)
    )


def _holds_intervals(cells: list[str]) -> bool:
    """Tell a first row, even a faulty one, from a title above it."""
    numbers = sum(bool(re.fullmatch(r"-?[\d.,:]+", cell)) for cell in cells)
    words = len(cells) - numbers
    return bool(cells) and (numbers >= words or cells[-1].casefold() == "normal")


def _fill_from_cells(video: VideoLabels, cells: list[str]) -> None:
    if len(cells) > 1 and _STARTS_A_NUMBER(cells[0]) and not _STARTS_A_NUMBER(cells[1]):
        video.frame_count = _frame_count(cells.pop(0))
    for kind, start, end in _pairs(cells):
        if (start, end) != (-1, -1):
            video.events.append(_event(video, start, end, kind))
    if cells and not _STARTS_A_NUMBER(cells[0]):
        video.named_violent |= join_key(cells[0]) not in NORMAL_CLASSES


def _pairs(cells: list[str]) -> Iterator[tuple[str, int, int]]:
    kind = ""
    pending: list[int] = []
    for cell in cells:
        if _STARTS_A_NUMBER(cell) or pending:
            pending.append(parse_count(cell))
        else:
            kind = cell
        if len(pending) == 2:
            yield kind, pending[0], pending[1]
            pending = []
    if pending not in ([], [-1]):
        raise InputError(f"the interval starting at {pending[0]} has no end; give both")


def _is_events_header(names: Sequence[str]) -> bool:
    return find_column(names, VIDEO_COLUMN) is not None and find_span_columns(names) is not None


def _read_events(table: Table, fps: float | None) -> Annotations:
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
    rate = None
    for number, cells in rows:
        new = _new_video(cells[video_place])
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
                video.frame_count = _frame_count(frames)
            if kind and join_key(kind) in NORMAL_CLASSES:
                continue
            video.named_violent |= bool(kind)
            if {start, end} <= {"", "-1", "-1.0"}:
                continue
            if unit == "frame":
                video.events.append(_event(video, parse_count(start), parse_count(end), kind))
            else:
                rate = _frame_rate(video, own_rate, fps)
                video.events.append(_event(video, *_to_frames(start, end, rate), kind))
    return Annotations(table.path, videos, fps=rate)


def _frame_rate(video: VideoLabels, cell: str, option: float | None) -> float:
    rate = parse_number(cell) if cell else option or (24 if codes_of(video.id) else None)
    if rate is None or not 0 < rate < 10_000:
        raise InputError(
            "its times are in seconds; give the frame rate at which it was scored, "
            "with --fps or in an fps column"
        )
    return rate


def _to_frames(start: str, end: str, fps: float) -> tuple[int, int]:
    first, last = parse_seconds(start), parse_seconds(end)
    if not 0 <= first < last < 1e9:
        raise InputError(f"{start} to {end} is not an interval; give 0 <= start < end")
    return round(first * fps), max(round(last * fps), round(first * fps) + 1)


def _frame_count(text: str) -> int:
    if (count := parse_count(text)) < 1:
        raise InputError(f"has {count} frames; correct its frame count")
    return count


def _new_video(name: str) -> VideoLabels:
    return VideoLabels(video_name(name), named_violent=is_named_violent(name))


def _event(video: VideoLabels, start: int, end: int, kind: str) -> Event:
    if not 0 <= start <= end:
        raise InputError(f"{start} to {end} is not an interval; give 0 <= start <= end")
    if codes_of(video.id) == ("A",):
        raise InputError("has an interval, but its id says it is normal; correct one of them")
    return Event(start, end, kind)
