"""Scores in text: bare numbers, or a long table with a row for each score."""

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
    split_line,
)


def _with_word(words: str) -> Callable[[str], bool]:
    search = re.compile(rf"(^|_)({words})s?(_|\d|$)").search
    return lambda name: bool(search(column_name(name)))


_has_score_word = _with_word(
    "score|pred|prediction|prob|proba|probability|probabilitie|logit|confidence"
)
_may_be_scores = _with_word("output|out|anomaly|anomalous|abnormal|violence|violent|value|result")
is_label_name = _with_word("gt|label|target|truth|true|actual|annotation|class$|y$")

_INDEX = "(_?(id|idx|index|no|num|number))?"
_FRAME_COLUMN = (f"frame{_INDEX}",)
_SNIPPET_COLUMN = (f"(snippet|segment|seg|step){_INDEX}", "clip_?(idx|index)|t")
_TIME_COLUMN = ("time(_?(s|sec|seconds|stamp))?|seconds?",)
# These put the rows in order, but may count through all the videos, so they give no time.
_ORDER_COLUMN = (f"(position|pos|clip|chunk|window|order|seq|sequence|row){_INDEX}", "index|idx|i")


def is_score_name(name: str) -> bool:
    return _has_score_word(name) and not is_label_name(name)


def choose_score_column(names: Sequence[str], wanted: str | None) -> str:
    """Pick among the names that have no other role. Two likely ones are never guessed between."""
    if wanted is not None:
        found = [name for name in names if column_name(name) == column_name(wanted)]
    else:
        unlabelled = [name for name in names if name and not is_label_name(name)]
        found = list(filter(is_score_name, unlabelled)) or unlabelled
    if len(found) == 1:
        return found[0]
    if found:
        raise _which_column(found)
    raise InputError(
        f"has no {wanted or 'score'} column among {listing(filter(None, names), 10) or 'the rest'}"
        "; name one `score`, or choose with `column=`"
    )


@dataclass(frozen=True)
class Roles:
    """The place of each column that matters."""

    names: Sequence[str]
    score: int
    video: int | None = None
    crop: int | None = None
    start: int | None = None
    end: int | None = None
    clock: str = "unknown"
    order: int | None = None
    others: tuple[int, ...] = ()
    """Numbers with no role, whose values may yet cast doubt on the roles."""
    chosen: bool = False
    """The user named the score column."""

    @classmethod
    def of(cls, names: Sequence[str], is_number: Sequence[bool], wanted: str | None) -> "Roles":
        """`is_number` describes the first row."""
        video, crop = find_column(names, VIDEO_COLUMN), find_column(names, (f"crop{_INDEX}",))
        rest = [f" {at}" if at == video else name for at, name in enumerate(names)]
        spans = find_span_columns(rest)
        timings = [
            ("frame", find_column(rest, _FRAME_COLUMN), None),
            spans if spans and spans[0] == "frame" else ("", None, None),
            ("unknown", find_column(rest, _SNIPPET_COLUMN), None),
            spans or ("", None, None),
            ("frame", find_column(rest, ("start_?frame|frame_?start",)), None),
            ("seconds", find_column(rest, _TIME_COLUMN), None),
        ]
        given = [timing for timing in timings if timing[1] is not None]
        order = find_column(rest, _ORDER_COLUMN)
        taken = {video, crop, order, *(place for _, *places in given for place in places)}
        free = [at for at in range(len(names)) if at not in taken]
        score = names.index(choose_score_column([names[at] for at in free], wanted))
        others = [at for at in free if at != score and not is_label_name(names[at])]
        if video is None and (
            text := [names[at] for at in others if names[at] and not is_number[at]]
        ):
            raise InputError(
                f"has no video column, though {listing(text)} may be one; rename it `video`, or "
                "remove it if the table is one vector for all the videos"
            )
        clock, start, end = given[0] if given else ("unknown", None, None)
        numbers = tuple(at for at in others if is_number[at])
        order = None if given else order
        return cls(names, score, video, crop, start, end, clock, order, numbers, bool(wanted))

    @property
    def parsers(self) -> dict[int, Callable[[str], float]]:
        timed = self.clock == "seconds" or (self.clock == "unknown" and self.end is not None)
        parse_place = parse_seconds if timed else parse_count
        parsers = [
            (self.score, parse_number),
            (self.crop, parse_count),
            (self.start, parse_place),
            (self.end, parse_place),
            (self.order, last_number),
            *((other, last_number) for other in self.others),
        ]
        return {place: parse for place, parse in parsers if place is not None}

    def gather(self, columns: Mapping[int, Array], names: list[str]) -> ScoreSet:
        """Group rows by video. The video column holds indices into `names`."""
        self._require_one_score_column(columns)
        if self.video is None:
            names, group = [FLAT], np.zeros(len(columns[self.score]), int)
        else:  # Cells that differ only in the spaces around them are one video.
            distinct, codes = np.unique(names, return_inverse=True)
            names, group = distinct.tolist(), codes[columns[self.video]]
        if self.crop is not None and self.video is not None:
            crops, crop_codes = np.unique(columns[self.crop], return_inverse=True)
            groups, group = np.unique(group * len(crops) + crop_codes, return_inverse=True)
            names = [f"{names[g // len(crops)]}__{g % len(crops)}" for g in groups.tolist()]
        keys = [group] if self.order is None else [columns[self.order], group]
        in_order = np.lexsort(keys)
        if self.start is None:
            self._require_order(columns, in_order, group[in_order], names)
        rows_by_video = np.split(in_order, np.bincount(group).cumsum()[:-1])

        def by_video(place: int | None) -> dict[str, Array]:
            pairs = zip(names, rows_by_video, strict=True)
            return {} if place is None else {name: columns[place][rows] for name, rows in pairs}

        places = Places(by_video(self.start), by_video(self.end), self.clock)
        used = (self.video, self.crop, self.start, self.end, self.order, self.score)
        detail = f"columns {', '.join(self.names[at] for at in used if at is not None)}"
        scores = ScoreSet(by_video(self.score), places=places if places.starts else None)
        return scores.decided(detail=detail)

    def _require_one_score_column(self, columns: Mapping[int, Array]) -> None:
        """Whole numbers beside a column of fractions are more likely decisions or labels."""
        fractional = [at for at in self.others if _has_fractions(columns[at])]
        if fractional and _has_fractions(columns[self.score]):
            fractional = [at for at in fractional if _may_be_scores(self.names[at])]
        if fractional and not self.chosen:
            raise _which_column([self.names[at] for at in sorted([self.score, *fractional])])

    def _require_order(
        self, columns: Mapping[int, Array], rows: Array, group: Array, names: list[str]
    ) -> None:
        """With no place in time, the rows' order must be beyond doubt. `rows` is by video."""
        same_video = group[1:] == group[:-1]
        if self.order is not None and (np.diff(columns[self.order][rows]) > 0)[same_video].all():
            return
        if self.crop is None and (mixed := np.flatnonzero(same_video & (np.diff(rows) != 1))).size:
            raise InputError(
                f"the rows of video {names[group[mixed[0]]]} are mixed with others, and no column "
                "gives their order in time; add a snippet or frame column"
            )
        for at in self.others:
            steps = np.diff(columns[at][rows])[same_video]
            if (steps < 0).any() and "rank" not in self.names[at]:
                rising = np.diff(columns[at][np.lexsort([columns[at], group[np.argsort(rows)]])])
                if (
                    rising[same_video].min() > 0
                    and np.ptp(rising[same_video]) < 1e-3 * rising.max()
                ):
                    raise InputError(
                        f"its rows are not in the order of column {self.names[at] or at + 1}, "
                        "which may count time; rename it `snippet` if it does, or remove it"
                    )


def read_text(path: Path, column: str | None = None) -> ScoreSet:
    def is_header(names: Sequence[str]) -> bool:
        named = column is not None and column_name(column) in names
        has_video = find_column(names, VIDEO_COLUMN) is not None
        return all(map(_is_name, names)) and (named or has_video or any(map(is_score_name, names)))

    if not (table := find_table(path, is_header)):
        return ScoreSet({FLAT: _read_bare_numbers(path)})
    _, first = next(table.rows(), (0, table.names))
    roles = Roles.of(table.names, [not _is_name(cell) for cell in first], column)
    columns, names = table.columns(roles.parsers, text_column=roles.video)
    scores = roles.gather(columns, names)
    # A column called `index` may number the rows instead of the videos.
    counter = roles.video is not None and table.names[roles.video] in ("id", "index", "idx")
    if counter and len(names) == len(columns[roles.score]) and all(map(str.isdecimal, names)):
        flat = columns[roles.score][np.argsort(np.array(names, float))]
        return ScoreSet({FLAT: flat}, decisions=scores.decisions)
    return scores


def last_number(text: str) -> float:
    """The cell as a number, or the one that it ends with, as clip_0012 does. Otherwise NaN."""
    try:
        return parse_number(text)
    except InputError:
        return float(found[0]) if (found := re.search(r"\d{1,15}(?=\D*$)", text[-99:])) else np.nan


def _read_bare_numbers(path: Path) -> Array:
    top = list(islice(content_lines(path), MAX_LINES_ABOVE_HEADER))
    if not top:
        raise InputError("is empty; check the code that wrote it")
    for number, line in top:
        # A delimiter that no number holds keeps a decimal comma in its cell.
        for delimiter in (";", None, ","):
            cells = split_line(line, delimiter)
            if not any(map(_is_name, cells)):
                table = TextTable(path, tuple(cells), delimiter, number - 1)
                columns, _ = table.columns(dict.fromkeys(range(len(cells)), parse_number))
                return columns[0] if len(cells) == 1 else np.column_stack([*columns.values()])
    raise InputError(
        "is neither one score a line nor a table with a header; "
        "add a first line such as `video,snippet,score`"
    )


def _which_column(names: Sequence[str]) -> InputError:
    return InputError(f"any of {listing(names)} could hold the scores; choose with `column=`")


def _has_fractions(values: Array) -> bool:
    return (
        bool((np.abs(values - np.rint(values)) > 0).any()) if np.isfinite(values).all() else False
    )


def _is_name(text: str) -> bool:
    try:
        parse_number(text)
    except InputError:
        return True
    return False
