"""The columns, cells and notes that several tables share."""

from collections.abc import Sequence

from xdeval.evaluation.results import Figures, Setting
from xdeval.metrics.bootstrap import Interval
from xdeval.metrics.curves import METRIC_TITLES, Metric
from xdeval.report import wording
from xdeval.report.table import Cell, Column

MARKS = {
    "*": "* Differs from the first system (paired bootstrap, Holm-corrected p < 0.05).",
    "†": "† Tied scores put AP more than 0.1 from step AP.",
    "‡": "‡ Checkpoint chosen on the test set.",
}
SIGNATURE = Column("", ("signature",))


def notes_by_name(settings: Sequence[Setting]) -> list[str]:
    """Each note once, with the systems that it concerns unless that is all of them."""
    concerned: dict[str, list[str]] = {}
    for setting in settings:
        for note in setting.notes:
            concerned.setdefault(note, []).append(setting.name)
    return [
        note if len(names) == len(settings) else f"{', '.join(names)}: {note}"
        for note, names in concerned.items()
    ]


def figure_column(metric: Metric) -> Column:
    return Column(METRIC_TITLES[metric], (metric, f"{metric}_spread"), True)


def interval_column(of: str) -> Column:
    return Column("95% interval", (f"{of}_low", f"{of}_high"), True)


def figure_cell(figures: Figures, metric: Metric, marks: str = "", *, bold: bool = False) -> Cell:
    value, spread = figures.value(metric), figures.spread(metric)
    text = wording.number(value) + (f" ± {spread:.2f}" if spread is not None else "")
    marks += "†" * (metric == "ap" and figures.has_tie_gap)
    return Cell(text, (value, spread), bold, marks)


def interval_cell(interval: Interval | None, style: str = ".1f") -> Cell:
    return Cell(wording.span(interval, style), interval or ())


def number_cell(value: float | None, style: str = ".2f") -> Cell:
    return Cell(wording.number(value, style), (value,))
