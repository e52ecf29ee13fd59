"""A table for the terminal, Markdown or CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable

from xdeval.report.latex import to_latex
from xdeval.report.table import Cell, Table, Value, printable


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
