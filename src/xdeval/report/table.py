"""A table, and its forms for the terminal, Markdown, CSV and LaTeX. Users' text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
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


_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # After a row's closing \\, a bare [ or * would be read as its argument.
        **{character: f"{{{character}}}" for character in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "Δ": r"$\Delta$",
    }
)
_LATEX_MARKS = str.maketrans({"†": r"\dagger ", "‡": r"\ddagger "})
_WIDEST_IN_ONE_COLUMN = 45  # Characters in a row.
_WIDEST_IN_SMALL_TYPE = 90


def to_latex(table: Table) -> str:
    """Needs \\usepackage{booktabs}. Wide tables span both columns of a paper."""

    def escape(text: str) -> str:
        return printable(text).translate(_LATEX).replace("--", "-{}-")

    def show(cell: Cell, column: Column) -> str:
        text = escape(cell.text).replace("-", "$-$") if column.numeric else escape(cell.text)
        text = rf"\textbf{{{text}}}" if cell.bold else text
        marks = f"$^{{{cell.marks.translate(_LATEX_MARKS)}}}$" if cell.marks else ""
        return text + (rf"\rlap{{{marks}}}" if marks and column.numeric else marks)

    table = table.visible()
    columns = table.columns
    characters = sum(
        max(len(column.title), *(len(row.cells[at].text) for row in table.rows))
        for at, column in enumerate(columns)
    )
    environment = "table*" if characters > _WIDEST_IN_ONE_COLUMN else "table"
    size, gap = ("scriptsize", "3pt") if characters > _WIDEST_IN_SMALL_TYPE else ("small", "5pt")
    lines = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{{environment}}}[t]",
        r"\centering",
        rf"\caption{{{escape(' '.join([table.caption, *table.notes]))}}}",
        rf"\{size}\setlength{{\tabcolsep}}{{{gap}}}\smallskip",
        rf"\begin{{tabular}}{{{''.join('r' if c.numeric else 'l' for c in columns)}}}",
        r"\toprule",
        " & ".join(escape(column.title) for column in columns) + r" \\",
    ]
    for group, rows in table.grouped().items():
        lines.append(r"\midrule")
        if group:
            lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{escape(group)}}}}} \\")
        lines += [" & ".join(map(show, row.cells, columns)) + r" \\" for row in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", rf"\end{{{environment}}}", ""])


def to_terminal(table: Table, *, width: int = 200, styled: bool = False) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    table = table.visible()
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    # Room for the marks after every figure keeps the decimal points in line.
    room = [max(len(row.cells[at].marks) for row in table.rows) for at in range(len(table.columns))]
    for column, spare in zip(table.columns, room, strict=True):
        title = Text(printable(column.title) + " " * spare * column.numeric)
        if column.numeric:
            grid.add_column(title, justify="right", no_wrap=True)
        else:
            grid.add_column(title, overflow="fold")
    for group, rows in table.grouped().items():
        if group:
            grid.add_section()
            grid.add_row(Text(printable(group), "italic"))
        for row in rows:
            texts = [
                Text(printable(cell.text) + cell.marks.ljust(spare, "\u2800"), "bold" * cell.bold)
                for cell, spare in zip(row.cells, room, strict=True)
            ]
            grid.add_row(Text("  " * bool(group)) + texts[0], *texts[1:])
    file = io.StringIO()
    console = Console(file=file, width=width, force_terminal=styled, highlight=False)
    console.print(Text(printable(table.caption)), "", grid, sep="\n")
    if table.notes:
        console.print(Text("\n" + "\n".join(map(printable, table.notes))))
    # Rich strips spaces from right-justified cells, so blank braille held their place.
    return "\n".join(map(str.rstrip, file.getvalue().replace("\u2800", " ").splitlines())) + "\n"


def to_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|#~$])", r"\\\1", printable(text).replace("&", "&amp;")).replace(
            "<", "&lt;"
        )

    def show(cell: Cell) -> str:
        return (f"**{escape(cell.text)}**" if cell.bold else escape(cell.text)) + escape(cell.marks)

    table = table.visible()
    lines = [
        [escape(column.title) for column in table.columns],
        ["---:" if column.numeric else ":---" for column in table.columns],
    ]
    for group, rows in table.grouped().items():
        if group:
            lines.append([f"*{escape(group)}*"] + [""] * (len(table.columns) - 1))
        lines += [[show(cell) for cell in row.cells] for row in rows]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([escape(table.caption), body, *map(escape, table.notes)]) + "\n"


def to_csv(table: Table) -> str:
    def inert(value: Value) -> Value:
        # A spreadsheet would run a cell that starts like a formula.
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+@-]", value) else value

    grouped = any(row.group for row in table.rows)
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["group"] * grouped + [name for c in table.columns for name in c.fields])
    for row in table.rows:
        values: list[Value] = [row.group] if grouped else []
        for column, cell in zip(table.columns, row.cells, strict=True):
            values += cell.values or [cell.text] * len(column.fields)
        writer.writerow(map(inert, values))
    return file.getvalue()


FORMATS: dict[str, Callable[[Table], str]] = {
    "terminal": to_terminal,
    "markdown": to_markdown,
    "csv": to_csv,
    "latex": to_latex,
}
