"""The public score sets beside their published figures."""

from collections.abc import Sequence

from xdeval.evaluation.reproduce import Reproduction
from xdeval.metrics.curves import METRIC_TITLES
from xdeval.report import wording
from xdeval.report.table import Cell, Column, Row, Table
from xdeval.report.tables.cells import (
    MARKS,
    SIGNATURE,
    figure_cell,
    interval_cell,
    interval_column,
    number_cell,
)


def reproduction_table(reproductions: Sequence[Reproduction]) -> Table:
    columns = [
        Column("Scores", ("scores",)),
        Column("Metric", ("metric",)),
        Column("Published", ("published",), True),
        Column("Measured", ("measured", "spread"), True),
        interval_column("measured"),
        SIGNATURE,
    ]
    rows = []
    for row in reproductions:
        result, metric = row.measured, row.measured.headline
        cells = [Cell(row.name), Cell(METRIC_TITLES[metric]), number_cell(row.published)]
        cells += [figure_cell(result, metric), interval_cell(result.interval(metric))]
        rows.append(
            Row([*cells, Cell(result.signature)], wording.scope(result).partition(", sm")[0])
        )
    notes = dict.fromkeys([MARKS["†"], *(f"{row.name}: {row.remark}." for row in reproductions)])
    return Table("Published figures beside those measured here.", columns, rows, list(notes))
