"""One or more systems, slice by slice."""

from collections.abc import Sequence

from xdeval.evaluation.breakdown import FALSE_ALARM_THRESHOLD, Breakdown
from xdeval.metrics.curves import METRIC_TITLES, Metric
from xdeval.report import wording
from xdeval.report.table import Cell, Column, Row, Table
from xdeval.report.tables.cells import (
    MARKS,
    SIGNATURE,
    figure_cell,
    figure_column,
    interval_cell,
    interval_column,
    notes_by_name,
    number_cell,
)


def breakdown_table(breakdowns: Sequence[Breakdown], metric: Metric = "ap") -> Table:
    """Every metric for one system, or one metric for each of several."""
    first = breakdowns[0]
    columns = [Column("Slice", ("slice",)), Column("Videos", ("videos",), True)]
    if len(breakdowns) == 1:
        metrics = wording.headline_first(metric)
        columns += [figure_column(metrics[0]), interval_column(metric)]
        columns += map(figure_column, metrics[1:])
        columns += [Column("Chance", ("chance",), True), SIGNATURE]
    else:
        for breakdown in breakdowns:
            prefix = f"{breakdown.name} {metric}"
            columns.append(Column(breakdown.name, (prefix, f"{prefix}_spread"), True))
            columns.append(Column("95% interval", (f"{prefix}_low", f"{prefix}_high"), True))
        columns.append(SIGNATURE)
    rows = []
    for parts in zip(*(breakdown.slices for breakdown in breakdowns), strict=True):
        part = parts[0]
        cells = [Cell(part.name), Cell(f"{part.videos:,}", (part.videos,))]
        for each in parts:
            cells += [figure_cell(each, metric), interval_cell(each.interval(metric))]
        if len(parts) == 1:
            cells += [figure_cell(part, other) for other in metrics[1:]]
            cells.append(number_cell(part.chance))
        cells.append(Cell(" ".join(dict.fromkeys(each.signature for each in breakdowns))))
        rows.append(Row(cells, part.group))
    notes = [MARKS["†"]] if any(cell.marks for row in rows for cell in row.cells) else []
    notes.append(
        "A class's videos are those that carry it in any slot, with all their violent frames. "
        "A source is seen if a training video was cut from it."
    )
    notes += [_decomposition(breakdown) for breakdown in breakdowns]
    subject = first.name if len(breakdowns) == 1 else METRIC_TITLES[metric]
    caption = f"{subject} by slice, in percent: {wording.scope(first)}."
    return Table(caption, columns, rows, notes + notes_by_name(breakdowns))


def _decomposition(breakdown: Breakdown) -> str:
    text = (
        f"{breakdown.name}: telling videos apart gives AP {breakdown.classification_ap:.2f}, and "
        f"localising within them adds {breakdown.localisation_ap:+.2f}."
    )
    if breakdown.false_alarm_rate is None:
        return f"{text} No false alarm rate: it needs normal videos and scores from 0 to 1."
    return (
        f"{text} False alarm rate: {breakdown.false_alarm_rate:.3f}% of normal videos' frames "
        f"score {FALSE_ALARM_THRESHOLD} or more."
    )
