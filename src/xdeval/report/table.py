"""A table, apart from the form in which it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

Value = str | float | None


@dataclass(frozen=True)
class Cell:
    text: str = ""
    values: tuple[Value, ...] = ()
    """What CSV gets in place of the text: unrounded, one for each of the column's fields."""
    bold: bool = False
    marks: str = ""


@dataclass(frozen=True)
class Column:
    title: str
    """Empty for a column that only CSV has."""
    fields: tuple[str, ...]
    numeric: bool = False


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    group: str = ""


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[str] = field(default_factory=tuple)

    def visible(self) -> "Table":
        """Without the columns that are empty, or only for CSV."""
        kept = [
            at
            for at, column in enumerate(self.columns)
            if column.title and any(row.cells[at].text for row in self.rows)
        ]
        rows = [replace(row, cells=[row.cells[at] for at in kept]) for row in self.rows]
        return replace(self, columns=[self.columns[at] for at in kept], rows=rows)

    def grouped(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(row.group, []).append(row)
        return groups


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
