"""Systems side by side, with others' reported figures if asked."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from xdeval.errors import InputError
from xdeval.evaluation.published import PUBLISHED, Published
from xdeval.evaluation.results import Comparison, Difference, Evaluation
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

_SOURCES = list(dict.fromkeys(row.source for row in PUBLISHED))


def comparison_table(
    comparison: Comparison,
    *,
    published: bool = False,
    differences: bool = True,
    in_paper: Mapping[str, float] | None = None,
) -> Table:
    systems, first = comparison.systems, comparison.systems[0]
    if published and first.benchmark != "xd-violence":
        raise InputError("the published figures are for XD-Violence's own labels; drop --published")
    metrics = wording.headline_first(first.headline)
    figure_columns: dict[str, Column] = {metric: figure_column(metric) for metric in metrics}
    columns = {
        "name": Column("System", ("system",)),
        "modality": Column("Input", ("modality",)),
        "mode": Column("Mode", ("mode",)),
        "protocol": Column("Protocol" * published, ("protocol",)),
        metrics[0]: figure_columns[metrics[0]],
        "interval": interval_column(metrics[0]),
        **({"paper": Column("Paper's AP", ("reported_ap",), True)} if in_paper else {}),
        "gap": Column(f"Δ{METRIC_TITLES[metrics[0]]}" * differences, ("difference",), True),
        "gap_interval": Column(
            "95% interval" * (differences and not published),
            ("difference_low", "difference_high"),
            True,
        ),
        "p": Column("p" * (differences and not published), ("p_value",), True),
        **figure_columns,
        "source": Column("Source" * published, ("source",)),
        "verdict": Column("", ("verdict",)),
        "selected": Column("", ("selected_on_test",)),
        "signature": SIGNATURE,
    }
    cells = [
        ("Measured" * published, _measured_cells(system, difference, systems))
        for system, difference in zip_longest(systems, [None, *comparison.differences])
    ]
    for system, (_, row) in zip(systems, cells, strict=True):
        row["paper"] = number_cell((in_paper or {}).get(system.name))
    if published:
        cells += [("Reported by others", _published_cells(row)) for row in PUBLISHED]
    rows = [Row([row.get(key, Cell()) for key in columns], group) for group, row in cells]

    marks = "".join(cell.marks for row in rows for cell in row.cells)
    seeds = any(system.runs > 1 for system in systems)
    notes = [wording.interval_method(first, seeds=seeds)] if first.ap_interval else []
    if seeds:
        notes.append("± is the standard deviation over runs.")
    notes += [text for mark, text in MARKS.items() if mark in marks]
    notes += comparison.notes
    if in_paper:
        notes.append("The paper's AP is as reported by Wu et al., ECCV 2020.")
    if published:
        notes.append(
            "Reported rows were not measured here. They mix protocols, AP formulas, modalities, "
            "and online with offline detection, so rows that differ in those are not comparable."
        )
        notes.append(" ".join(f"[{at}] {source}." for at, source in enumerate(_SOURCES, 1)))
    caption = f"{wording.scope(first)}: frame-level figures in percent on {first.videos:,} videos."
    return Table(caption, list(columns.values()), rows, notes + notes_by_name(systems))


def _measured_cells(
    system: Evaluation, difference: Difference | None, rivals: Sequence[Evaluation]
) -> dict[str, Cell]:
    runs = f" ({system.runs} runs)" if system.runs > 1 else ""
    cells = {
        "name": Cell(system.name + runs, (system.name,), marks="‡" * system.selected_on_test),
        "modality": Cell(system.modality or ""),
        "mode": Cell(system.mode or ""),
        "protocol": Cell(system.protocol),
        "interval": interval_cell(system.interval(system.headline)),
        "source": Cell(values=("measured",)),
        "selected": Cell(str(system.selected_on_test).lower()),
        "signature": Cell(system.signature),
    }
    significant = difference is not None and difference.verdict in ("better", "worse")
    for metric in wording.headline_first(system.headline):
        marks = "*" * (significant and metric == system.headline)
        cells[metric] = figure_cell(system, metric, marks, bold=_is_best(system, metric, rivals))
    if difference and (gap := difference.gap(system.headline)):
        cells["gap"] = number_cell(gap.difference, "+.2f")
        cells["gap_interval"] = interval_cell(gap.interval, "+.1f")
        cells["p"] = number_cell(gap.p_value, ".3f")
        cells["verdict"] = Cell(difference.verdict)
    return cells


def _published_cells(row: Published) -> dict[str, Cell]:
    return {
        "name": Cell(row.name, marks="‡" * row.selected_on_test),
        "modality": Cell(row.modality),
        "mode": Cell(row.mode or ""),
        "protocol": Cell((row.protocol or "not stated") + ", smoothed" * row.smoothed),
        row.metric: Cell(wording.number(row.figure), (row.figure, None)),
        "source": Cell(f"[{_SOURCES.index(row.source) + 1}]", (f"reported: {row.source}",)),
        "selected": Cell("true" * row.selected_on_test),
    }


def _is_best(system: Evaluation, metric: Metric, rivals: Sequence[Evaluation]) -> bool:
    contenders = list(rivals)
    if metric == "ap":  # A lead that only ties give is no lead.
        best_step = max(rival.step_ap for rival in rivals)
        contenders = [r for r in rivals if not r.has_tie_gap or r.step_ap == best_step]
    best = max(contender.value(metric) or 0 for contender in contenders)
    return len(rivals) > 1 and system in contenders and system.value(metric) == best
