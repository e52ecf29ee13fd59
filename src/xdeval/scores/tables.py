"""Scores in text: one column of numbers, or a long table with a row for each score."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from xdeval.arrays import Array
from xdeval.errors import InputError, listing
from xdeval.scores.score_set import FLAT, Places, ScoreSet
from xdeval.tabular import (
    MAX_LINES_ABOVE_HEADER,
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

_SCORE_WORD = re.compile(
    r"(^|_)(scores?|preds?|predictions?|probs?|proba|probability|probabilities|logits?|confidence)"
    r"(_|\d|$)"
)
_LABEL_WORD = re.compile(r"(^|_)(gt|labels?|targets?|truth|true|class|y)$|^(gt|true)_")


def is_score_name(name: str) -> bool:
    return bool(_SCORE_WORD.search(name))


def choose_score_column(names: Sequence[str], wanted: str | None) -> str:
    """Pick among the names that have no other role. Two likely ones are never guessed between."""
    if wanted is not None:
        found = [name for name in names if column_name(name) == column_name(wanted)]
    else:
        unlabelled = [name for name in names if name and not _LABEL_WORD.search(column_name(name))]
        found = [name for name in unlabelled if is_score_name(column_name(name))] or unlabelled
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"any of {listing(found)} could hold the scores; choose with `column=`")
    raise InputError(
        f"has no {wanted or 'score'} column among {listing(filter(None, names), 10) or 'the rest'}"
        "; name one `score`, or choose with `column=`"
    )


_INDEX = "(_?(id|idx|index|no|num|number))?"
_FRAME_COLUMN = (f"frame{_INDEX}",)
_SNIPPET_COLUMN = (f"(snippet|segment|seg|step){_INDEX}", "clip_?(idx|index)|t")
_TIME_COLUMN = ("time(_?(s|sec|seconds|stamp))?|seconds?",)


@dataclass(frozen=True)
class Roles:
    """The place of each column that matters."""

    score: int
    video: int | None = None
    crop: int | None = None
    start: int | None = None
    end: int | None = None
    clock: str = "unknown"

    @classmethod
    def of(cls, names: Sequence[str], wanted: str | None) -> "Roles":
        video, crop = find_column(names, VIDEO_COLUMN), find_column(names, (f"crop{_INDEX}",))
        frame, snippet = find_column(names, _FRAME_COLUMN), find_column(names, _SNIPPET_COLUMN)
        spans = find_span_columns(names)
        timings = [
            ("frame", frame, None),
            spans if spans and spans[0] == "frame" else ("", None, None),
            ("unknown", snippet if snippet != video else None, None),
            spans or ("", None, None),
            ("frame", find_column(names, ("start_?frame|frame_?start",)), None),
            ("seconds", find_column(names, _TIME_COLUMN), None),
        ]
        given = [timing for timing in timings if timing[1] is not None]
        taken = {video, crop, *(place for _, *places in given for place in places)}
        free = [name for place, name in enumerate(names) if place not in taken]
        score = names.index(choose_score_column(free, wanted))
        clock, start, end = given[0] if given else ("unknown", None, None)
        return cls(score, video, crop, start, end, clock)

    @property
    def parsers(self) -> dict[int, Callable[[str], float]]:
        timed = self.clock == "seconds" or (self.clock == "unknown" and self.end is not None)
        parse_place = parse_seconds if timed else parse_count
        parsers = [
            (self.score, parse_number),
            (self.crop, parse_count),
            (self.start, parse_place),
            (self.end, parse_place),
        ]
        return {place: parse for place, parse in parsers if place is not None}

    def gather(self, columns: Mapping[int, Array], names: list[str]) -> ScoreSet:
        """Group rows by video. The video column holds indices into `names`."""
        if self.video is None:
            return ScoreSet({FLAT: columns[self.score]})
        # Cells that differ only in the spaces around them are one video.
        distinct, codes = np.unique(names, return_inverse=True)
        names, group = distinct.tolist(), codes[columns[self.video]]
        if self.crop is not None:
            crops, crop_codes = np.unique(columns[self.crop], return_inverse=True)
            groups, group = np.unique(group * len(crops) + crop_codes, return_inverse=True)
            names = [f"{names[g // len(crops)]}__{g % len(crops)}" for g in groups.tolist()]
        rows_by_video = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
        if self.start is None and self.crop is None:
            _require_rows_together(names, rows_by_video)

        def by_video(place: int | None) -> dict[str, Array]:
            pairs = zip(names, rows_by_video, strict=True)
            return {} if place is None else {name: columns[place][rows] for name, rows in pairs}

        places = Places(by_video(self.start), by_video(self.end), self.clock)
        return ScoreSet(by_video(self.score), places=places if places.starts else None)


def read_text(path: Path, column: str | None = None) -> ScoreSet:
    def is_header(names: Sequence[str]) -> bool:
        named = column is not None and column_name(column) in names
        has_video = find_column(names, VIDEO_COLUMN) is not None
        return all(map(_is_name, names)) and (named or has_video or any(map(is_score_name, names)))

    if table := find_table(path, is_header):
        layout = Roles.of(table.names, column)
        if layout.video is not None and table.names[layout.video] in ("id", "index", "idx"):
            return _read_with_counter(table, layout, layout.video)
        return layout.gather(*table.columns(layout.parsers, text_column=layout.video))
    return ScoreSet({FLAT: _read_one_column(path)})


def _read_with_counter(table: TextTable, layout: Roles, video: int) -> ScoreSet:
    """A column called `index` may number the rows instead of the videos."""
    columns, names = table.columns(layout.parsers, text_column=video)
    if len(names) == len(columns[video]) and all(map(str.isdecimal, names)):
        in_order = np.argsort(np.array(names, float))
        return ScoreSet({FLAT: columns[layout.score][in_order]})
    return layout.gather(columns, names)


def _read_one_column(path: Path) -> Array:
    top = list(islice(content_lines(path), MAX_LINES_ABOVE_HEADER))
    if not top:
        raise InputError("is empty; check the code that wrote it")
    for number, line in top:
        if not _is_name(line.strip().strip('"')):
            # A delimiter that no number holds keeps a decimal comma in its cell.
            return TextTable(path, ("score",), ";", number - 1).columns({0: parse_number})[0][0]
    raise InputError(
        "is neither one score a line nor a table with a header; "
        "add a first line such as `video,snippet,score`"
    )


def _is_name(text: str) -> bool:
    try:
        parse_number(text)
    except InputError:
        return True
    return False


def _require_rows_together(names: list[str], rows_by_video: list[Array]) -> None:
    for name, rows in zip(names, rows_by_video, strict=True):
        if rows[-1] - rows[0] >= len(rows):
            raise InputError(
                f"the rows of video {name} are mixed with others, and no column gives their "
                "order in time; add a snippet or frame column"
            )
