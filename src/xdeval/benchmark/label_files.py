"""Read label files: the field's rows of `id start end ...`, tables of events, and frame counts."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path

import numpy as np

from xdeval.arrays import read_npy_header, read_npy_values, require_within_limit
from xdeval.benchmark.classes import Classes, is_class_column, read_classes
from xdeval.benchmark.ids import codes_of, is_named_violent, join_key, video_name
from xdeval.benchmark.labels import Span, Video
from xdeval.errors import InputError, listing, naming
from xdeval.files import open_binary
from xdeval.metrics.curves import as_vector
from xdeval.tabular import (
    END_COLUMNS,
    START_COLUMNS,
    VIDEO_COLUMN,
    TextTable,
    column_name,
    content_lines,
    find_column,
    find_span_columns,
    find_table,
    parse_count,
    parse_number,
    parse_seconds,
)
from xdeval.timebase import MAX_FPS, SNIPPET_FRAMES, XD_FPS

_FRAMES_COLUMN = ("(n|num|total)_?frames|frames|frame_count",)
_STARTS_A_NUMBER = re.compile(r"[-+\u2212]?\.?\d").match
_PUNCTUATION = re.compile('[,;"]').search
_NO_TIME = {"", "-1", "-1.0"}
ASK_FOR_UNIT = "say which with `label_unit='frames'` or `label_unit='seconds'`"


@dataclass(frozen=True)
class LabelFile:
    videos: list[Video]
    """In the file's order."""
    classes: Classes
    states_unit: bool
    """If not, its times were read as frames, which the videos' lengths have yet to bear out."""


@dataclass
class _Row:
    """The cells of one span, or of a video without any."""

    line: int
    name: str
    start: str = ""
    end: str = ""
    frames: str = ""
    fps: str = ""
    classes: dict[str, str] = field(default_factory=dict)

    @property
    def has_span(self) -> bool:
        return self.start not in _NO_TIME or self.end not in _NO_TIME


def read_labels(
    path: Path,
    *,
    fps: float | None = None,
    resampled: bool = False,
    normal: Collection[str] = (),
    unit: str | None = None,
) -> LabelFile:
    """`fps` is the videos' own rate. `resampled` says that xdeval scored them at 24 a second."""
    with naming(path):
        table = find_table(path, _is_events_header)
        rows = list(_table_rows(table) if table else _plain_rows(path))
        stated = _unit_of(table, rows, unit)
        classes = _classes_of(rows, normal)
        videos = _gather(rows, classes, stated == "seconds", fps, XD_FPS if resampled else None)
        if not any(video.spans for video in videos):
            raise InputError(
                "has no violent interval, so AP is undefined. Write rows of `id start end ...`, "
                "or a CSV with the columns video, start_frame, end_frame"
            )
        require_within_limit(sum(video.frame_count or 0 for video in videos) / SNIPPET_FRAMES)
        return LabelFile(
            list(map(_resampled, videos)) if resampled else videos, classes, bool(stated)
        )


def read_label_vector(path: Path, fps: float | None) -> Video:
    """A gt.npy, with a 0 or 1 for each frame, as one long video."""
    with naming(path), open_binary(path) as file:
        values = read_npy_values(file, read_npy_header(file), stream_bytes=path.stat().st_size)
        labels = as_vector(values)
        if not ((labels == 0) | (labels == 1)).all() or not labels.any():
            raise InputError("is not a vector of 0 and 1 with some violent frame; check the file")
    edges = np.flatnonzero(np.diff(labels == 1, prepend=False, append=False)).reshape(-1, 2)
    spans = tuple(Span(start, end, exact=True) for start, end in edges.tolist())
    return Video("all frames", spans, len(labels), fps)


def read_lengths(path: Path) -> dict[str, int]:
    """Rows of `id frames`, or LAVAD's `id first last class`, with or without a header."""
    lengths: dict[str, int] = {}
    with naming(path):
        for number, (name, *cells) in _length_rows(path):
            with naming(f"line {number}"):
                if len(cells) not in (1, 3):
                    raise InputError("write `id frames`, or `id first_frame last_frame class`")
                numbers = [parse_count(cell) for cell in cells[:2]]
                count = _frame_count(numbers[1] - numbers[0] + 1 if cells[1:] else numbers[0])
                if lengths.setdefault(video_name(name), count) != count:
                    raise InputError(f"{name} is listed twice; keep one line")
        if not lengths:
            raise InputError("has no frame counts; write rows of `id frames`")
    return lengths


def _length_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    def places(names: Sequence[str]) -> list[int | None]:
        return [find_column(names, c) for c in (VIDEO_COLUMN, (*_FRAMES_COLUMN, "length"))]

    if table := find_table(path, lambda names: None not in places(names)):
        found = places(table.names)
        return ((number, [cells[at or 0] for at in found]) for number, cells in table.rows())
    rows = ((number, _split_row(line)) for number, line in content_lines(path))
    return dropwhile(lambda row: not any(map(_STARTS_A_NUMBER, row[1][1:2])), rows)  # A title.


def with_frame_counts(videos: Sequence[Video], lengths: dict[str, int]) -> list[Video]:
    """Each video with its length from `lengths`, if that has it."""
    by_key = {join_key(name): frames for name, frames in lengths.items()}
    return [replace(v, frame_count=by_key.get(join_key(v.id), v.frame_count)) for v in videos]


def _is_events_header(names: Sequence[str]) -> bool:
    return find_column(names, VIDEO_COLUMN) is not None and find_span_columns(names) is not None


def _table_rows(table: TextTable) -> Iterator[_Row]:
    _, *span = find_span_columns(table.names) or ("", 0, 0)
    optional = [find_column(table.names, c) for c in (_FRAMES_COLUMN, ("fps|frame_?rate",))]
    places = [find_column(table.names, VIDEO_COLUMN), *span, *optional]
    classes = {name: at for at, name in enumerate(table.names) if is_class_column(name)}
    for number, cells in table.rows():
        name, start, end, frames, fps = ("" if at is None else cells[at] for at in places)
        yield _Row(
            number, name, start, end, frames, fps, {n: cells[at] for n, at in classes.items()}
        )


def _plain_rows(path: Path) -> Iterator[_Row]:
    """From lines of `id [frames] [class] start end [class] start end ...`."""
    seen: set[str] = set()
    for number, line in content_lines(path):
        name, *cells = _split_row(line)
        is_title = not seen and not codes_of(name) and not _holds_intervals(cells)
        if is_title and _lacks_a_column(line):
            raise InputError(f"line {number}: the header needs a video, a start and an end column")
        if is_title and (cells or name.startswith("sep=")):
            continue
        with naming(f"line {number}: {video_name(name)}"):
            if (key := join_key(video_name(name))) in seen:
                raise InputError("is listed twice; put all of a video's intervals on one line")
            seen.add(key)
            yield from _spans_of_line(_Row(number, name, classes={"label": ""}), cells)


def _spans_of_line(row: _Row, cells: list[str]) -> list[_Row]:
    if len(cells) > 1 and _STARTS_A_NUMBER(cells[0]) and not _STARTS_A_NUMBER(cells[1]):
        row.frames = cells.pop(0)
    rows, start = [], ""
    for cell in cells:
        if start:
            if not {start, cell} <= _NO_TIME:
                rows.append(_Row(row.line, row.name, start, cell, row.frames, classes=row.classes))
            start = ""
        elif _STARTS_A_NUMBER(cell):
            start = cell
        else:
            row.classes = {"label": cell}
    if start not in _NO_TIME:
        hint = "give both. A file of frame counts goes to `lengths=`" if rows else "give both"
        raise InputError(f"the interval starting at {start} has no end; {hint}")
    return rows or [row]


def _split_row(line: str) -> list[str]:
    if not _PUNCTUATION(line):
        return line.split()
    # Commas separate cells, unless spaces already do: then they group digits or join classes.
    spaced = re.match(r"\s*[^\s,]+\s", line)
    separators = r"(?:[\s;]|,(?=\s))" if spaced else r"[\s;,]"
    cells = re.findall(rf'"([^"]*)"|((?:(?!{separators}).)+)', line)
    return [cell for quoted, bare in cells if (cell := (quoted or bare).strip())] or [""]


def _lacks_a_column(line: str) -> bool:
    names = [column_name(cell) for cell in re.split(r"[,;\t]", line)]
    patterns = [p for ends in (START_COLUMNS, END_COLUMNS) for ps in ends.values() for p in ps]
    has_an_end = find_column(names, patterns) is not None
    return len(names) > 1 and has_an_end and not _is_events_header(names)


def _holds_intervals(cells: list[str]) -> bool:
    """Tell a first row, even a faulty one, from a title above it."""
    numbers = sum(bool(re.fullmatch(r"-?[\d.,:]+", cell)) for cell in cells)
    words = len(cells) - numbers
    return bool(cells) and (numbers >= words or cells[-1].casefold() == "normal")


def _unit_of(table: TextTable | None, rows: list[_Row], given: str | None) -> str | None:
    """Frames or seconds, as the header, the user or the times themselves say."""
    header = (find_span_columns(table.names) or ("",))[0] if table else ""
    if in_header := {"frame": "frames", "seconds": "seconds"}.get(header):
        if given not in (None, in_header):
            raise InputError(f"its header says {in_header}; leave out `label_unit=`")
        return in_header
    times = [time for row in rows for time in (row.start, row.end)]
    if given or any(":" in time for time in times):
        return given or "seconds"
    # A thousands separator is followed by three digits, so 1.200 proves nothing.
    if table and any(re.search(r"[.,](?!\d{3}$)\d*[1-9]", time) for time in times):
        return "seconds"
    if table:
        raise InputError(f"its start and end could be frames or seconds; {ASK_FOR_UNIT}")
    return None


def _classes_of(rows: list[_Row], normal: Collection[str]) -> Classes:
    columns = (
        {name: [row.classes[name] for row in rows] for name in rows[0].classes} if rows else {}
    )
    if not columns:
        return Classes([None] * len(rows), [""] * len(rows))
    classes = read_classes(columns, normal)
    # Classes that are numbered from 0 look like a column of no and yes.
    zeros = [row for row, kind in zip(rows, classes.kinds, strict=True) if kind in ("0", "0.0")]
    numbered = not normal and all(name.startswith(("class", "cat", "type")) for name in columns)
    if numbered and zeros and all(row.has_span for row in zeros):
        raise InputError(
            "class 0 has intervals, so it could be normal or a kind of event; give "
            "`normal='0'`, or `normal='none'` if all its classes are violent"
        )
    return classes


def _gather(
    rows: list[_Row], classes: Classes, seconds: bool, fps: float | None, scored_fps: float | None
) -> list[Video]:
    """Seconds become frames at `scored_fps`, or without that, at each video's own rate."""
    by_video: dict[str, list[tuple[_Row, bool | None, str]]] = {}
    for entry in zip(rows, classes.violent, classes.kinds, strict=True):
        by_video.setdefault(join_key(video_name(entry[0].name)), []).append(entry)
    videos, without_spans = [], []
    for place, entries in enumerate(by_video.values()):
        video, spans = _video([row for row, *_ in entries], place, fps), []
        for row, violent, kind in entries:
            if row.has_span and violent is not False:
                with naming(f"line {row.line}: {video.id}"):
                    if codes_of(video.id) == ("A",):
                        raise InputError(
                            "has an interval, but its id says it is normal; correct one"
                        )
                    rate = scored_fps or video.fps
                    spans.append(_in_seconds(row, kind, rate) if seconds else _in_frames(row, kind))
        if not spans and (is_named_violent(video.id) or any(v for _, v, _ in entries)):
            without_spans.append(video.id)
        videos.append(replace(video, spans=tuple(spans)))
    if without_spans:
        raise InputError(
            f"no interval for violent {listing(without_spans)}; add each start and end"
        )
    return videos


def _video(rows: list[_Row], place: int, fps: float | None) -> Video:
    """The name, length and rate, on which all of a video's rows must agree."""
    name, facts = video_name(rows[0].name), dict[str, float]()
    for row in rows:
        with naming(f"line {row.line}: {video_name(row.name)}".rstrip(": ")):
            if not join_key(name):
                raise InputError("names no video; fill the name in, or remove the line")
            if video_name(row.name).casefold() != name.casefold():
                raise InputError(f"cannot be told from {name}; spell them alike, or rename one")
            if not (row.frames or row.fps):
                continue
            own = {"frame count": row.frames and _frame_count(parse_count(row.frames))}
            for fact, value in (own | {"frame rate": row.fps and _frame_rate(row.fps)}).items():
                if value and facts.setdefault(fact, float(value)) != value:
                    raise InputError(f"has another {fact} on an earlier line; correct one of them")
    rate = facts.get("frame rate") or fps or (XD_FPS if codes_of(name) else None)
    return Video(name, (), int(facts.get("frame count", 0)) or None, rate, place)


def _frame_count(count: int) -> int:
    if count < 1:
        raise InputError(f"has {count} frames; correct its frame count")
    return count


def _frame_rate(cell: str) -> float:
    if not 0 < (rate := parse_number(cell)) < MAX_FPS:
        raise InputError(f"{cell} is not a frame rate; correct it")
    return rate


def _in_frames(row: _Row, kind: str) -> Span:
    try:
        start, end = parse_count(row.start), parse_count(row.end)
    except InputError as error:
        hint = ". If the times are seconds, give `label_unit='seconds'`" * ("whole" in str(error))
        raise InputError(f"{error}{hint}") from None
    if not 0 <= start <= end:
        raise InputError(f"{start} to {end} is not an interval; give 0 <= start <= end")
    return Span(start, end, kind)


def _in_seconds(row: _Row, kind: str, fps: float | None) -> Span:
    if fps is None:
        raise InputError(
            "its times are in seconds; give the frame rate at which it was scored, "
            "with `fps=` or in an fps column"
        )
    start, end = parse_seconds(row.start), parse_seconds(row.end)
    if not 0 <= start < end < 1e9:
        raise InputError(f"{row.start} to {row.end} is not an interval; give 0 <= start < end")
    return _scaled(Span(0, 0, kind, exact=True), start * fps, end * fps)


def _resampled(video: Video) -> Video:
    """With its frames counted at 24 a second. Spans that were in seconds already are."""
    if video.fps == XD_FPS:
        return video
    in_frames = any(not span.exact for span in video.spans)
    if in_frames and video.fps is None:
        raise InputError(
            f"counts frames, and xdeval read {video.id} at {XD_FPS} frames a second, whatever its "
            "own rate; give that with `fps=` or in an fps column, or label in seconds"
        )
    scale = XD_FPS / video.fps if video.fps and in_frames else 1
    spans = tuple(_scaled(span, span.start * scale, span.end * scale) for span in video.spans)
    return replace(video, spans=spans, frame_count=None, fps=XD_FPS)  # As long as its scores.


def _scaled(span: Span, start: float, end: float) -> Span:
    return replace(span, start=round(start), end=max(round(end), round(start) + 1))
