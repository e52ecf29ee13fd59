"""A table as LaTeX. Users' text stays text."""

from xdeval.report.table import Cell, Column, Table, printable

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
