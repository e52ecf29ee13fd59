"""Find a table's header in a text file, and read its rows or columns."""

import csv
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import Array, describe_wrong_content
from xdeval.errors import InputError, naming
from xdeval.files import open_text
from xdeval.tabular.cells import parse_count
from xdeval.tabular.columns import column_name

DELIMITERS = (",", ";", "\t", "|", None)  # None is any run of spaces.
MAX_LINES_ABOVE_HEADER = 50
MAX_LINE_CHARACTERS = 100_000

# A line that is neither empty cells nor a comment. An id may start with "#", but not with "# ".
is_content = re.compile(r"(?!\s*#+(\s|$))[\s,;|\"\ufeff\x1a]*+.").match


def split_line(line: str, delimiter: str | None) -> list[str]:
    line = line.strip() if delimiter is None else line
    try:
        cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"is not a row of a table ({error}); check the file") from None
    return [cell.strip() for cell in cells]


def content_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that says something, with its number."""
    with open_text(path) as text:
        lines = iter(lambda: text.readline(MAX_LINE_CHARACTERS), "")
        for number, line in enumerate(lines, 1):
            if number == 1 and re.match(r"\s*<[!?hH]|version https:", line):
                raise InputError(describe_wrong_content(line.encode(), "a text"))
            if "\0" in line or len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"line {number} is binary or very long; save one row to a line")
            if is_content(line):
                yield number, line


@dataclass(frozen=True)
class Table:
    path: Path
    names: tuple[str, ...]
    delimiter: str | None
    lines_above: int
    """Lines before the first row, the header among them."""

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line number, for small tables. Missing last cells are empty."""
        for number, line in content_lines(self.path):
            if number > self.lines_above:
                with naming(f"line {number}"):
                    cells = split_line(line, self.delimiter)
                    if any(cells[len(self.names) :]):
                        raise InputError(self._wrong_width)
                yield number, cells + [""] * (len(self.names) - len(cells))

    def columns(
        self, parsers: Mapping[int, Callable[[str], float]], *, text_column: int | None = None
    ) -> tuple[dict[int, Array], list[str]]:
        """Whole columns, for long tables. The text column comes as indices into a list."""
        texts: defaultdict[str, int] = defaultdict()
        texts.default_factory = texts.__len__
        coded: dict[int, Any] = {} if text_column is None else {text_column: texts.__getitem__}
        kinds = {place: "i8" if parse is parse_count else "f8" for place, parse in parsers.items()}
        kinds |= dict.fromkeys(coded, "i4")
        try:
            with open_text(self.path) as text:
                lines = filter(is_content, islice(text, self.lines_above, None))
                rows = self._load(lines, kinds, coded)
        except ValueError:
            # Only tables that need our slower parsers, or an error's line number, pay for them.
            texts.clear()
            rows = self._load_line_by_line(kinds, {**parsers, **coded})
        if not len(rows):
            raise InputError("has no rows below its header; check the code that wrote it")
        return {place: rows[f"f{place}"] for place in kinds}, [text.strip() for text in texts]

    def _load(self, lines: Iterable[str], kinds: dict[int, str], parsers: dict[Any, Any]) -> Array:
        # Every column gets a field, so that a row with a stray delimiter is an error.
        fields = [(f"f{place}", kinds.get(place, "U1")) for place in range(len(self.names))]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # About a table without rows.
            warnings.simplefilter("error", DeprecationWarning)  # Old NumPy reads 1.5 as 1.
            return np.loadtxt(
                lines,
                dtype=fields,
                delimiter=self.delimiter,
                converters=parsers,
                comments=None,
                quotechar='"',
                ndmin=1,
            )

    def _load_line_by_line(self, kinds: dict[int, str], parsers: dict[int, Any]) -> Array:
        current = (0, "")

        def lines() -> Iterator[str]:
            nonlocal current
            for current in content_lines(self.path):
                if current[0] > self.lines_above:
                    yield current[1]

        try:
            return self._load(lines(), kinds, parsers)
        except InputError:
            raise
        except ValueError as error:
            cause = error.__cause__ or self._wrong_width
            number, line = current
            raise InputError(f"line {number} ({line.strip()[:100]}): {cause}") from None

    @property
    def _wrong_width(self) -> str:
        return (
            f"does not have the header's {len(self.names)} cells; correct or remove it "
            "(decimal commas need semicolons between the cells)"
        )


def find_table(path: Path, is_header: Callable[[Sequence[str]], bool]) -> Table | None:
    """The table under the fullest line that `is_header` accepts, whatever stands above it."""
    tables = []
    top = list(islice(content_lines(path), MAX_LINES_ABOVE_HEADER))
    for (number, line), (_, below) in zip(top, top[1:] + top[-1:], strict=True):
        for delimiter in DELIMITERS:
            names = tuple(map(column_name, split_line(line, delimiter)))
            # A title can use a column's words, but the next line does not split as it does.
            splits_alike = len(split_line(below, delimiter)) > 1 and (
                delimiter is not None or len(split_line(below, None)) == len(names)
            )
            if len(names) > 1 and splits_alike and is_header(names):
                tables.append(Table(path, names, delimiter, number))
                break
    return max(tables, key=lambda table: sum(map(bool, table.names)), default=None)
