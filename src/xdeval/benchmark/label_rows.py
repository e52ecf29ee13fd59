"""The field's label files: rows of `id [frames] [class] start end ...`."""

import re
from collections.abc import Iterator
from pathlib import Path

from xdeval.benchmark.ids import codes_of, join_key
from xdeval.benchmark.label_tables import is_events_header
from xdeval.benchmark.labels import (
    NORMAL_CLASSES,
    Annotations,
    VideoLabels,
    checked_event,
    new_video,
    parse_frame_count,
)
from xdeval.errors import InputError, naming
from xdeval.tabular.cells import parse_count
from xdeval.tabular.columns import (
    END_COLUMNS,
    START_COLUMNS,
    column_name,
    find_column,
)
from xdeval.tabular.table import content_lines

_STARTS_A_NUMBER = re.compile(r"[-+\u2212]?\.?\d").match


def read_rows(path: Path, fps: float | None) -> Annotations:
    videos: dict[str, VideoLabels] = {}
    for number, line in content_lines(path):
        name, *cells = _split_row(line)
        is_title = not videos and not codes_of(name) and not _holds_intervals(cells)
        if is_title and _lacks_a_column(line):
            raise InputError(f"line {number}: the header needs a video, a start and an end column")
        if is_title and (cells or name.startswith("sep=")):
            continue
        video = new_video(name, fps)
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
        len(names) > 1 and find_column(names, patterns) is not None and not is_events_header(names)
    )


def _holds_intervals(cells: list[str]) -> bool:
    """Tell a first row, even a faulty one, from a title above it."""
    numbers = sum(bool(re.fullmatch(r"-?[\d.,:]+", cell)) for cell in cells)
    words = len(cells) - numbers
    return bool(cells) and (numbers >= words or cells[-1].casefold() == "normal")


def _fill_from_cells(video: VideoLabels, cells: list[str]) -> None:
    if len(cells) > 1 and _STARTS_A_NUMBER(cells[0]) and not _STARTS_A_NUMBER(cells[1]):
        video.frame_count = parse_frame_count(cells.pop(0))
    for kind, start, end in _pairs(cells):
        if (start, end) != (-1, -1):
            video.events.append(checked_event(video, start, end, kind))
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
