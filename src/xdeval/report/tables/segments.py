"""Segment mAP by class and IoU."""

from collections.abc import Sequence

from xdeval.evaluation.segments import SegmentResult
from xdeval.report import wording
from xdeval.report.table import Cell, Column, Row, Table
from xdeval.report.tables.cells import SIGNATURE, number_cell


def segments_table(result: SegmentResult) -> Table:
    columns = [Column("Class", ("class",)), Column("Events", ("events",), True)]
    columns += [Column(f"IoU {iou}", (f"iou_{iou}",), True) for iou in result.iou]
    columns += [Column("Mean", ("mean",), True), SIGNATURE]

    def row(name: str, events: int | None, figures: Sequence[float], group: str) -> Row:
        numbers = map(number_cell, [*figures, sum(figures) / len(figures)])
        count = Cell(wording.number(events, ","), (events,))
        return Row([Cell(name), count, *numbers, Cell(result.signature)], group)

    rows = [
        row("all classes", None, result.map, "mAP"),
        row("violent classes", None, result.violent_map, "mAP"),
        *(row(c, result.class_events[c], ap, "AP by class") for c, ap in result.class_ap.items()),
    ]
    caption = f"Segment mAP of {result.name}, in percent: {wording.scope(result)}."
    return Table(caption, columns, rows, result.notes)
