"""Results laid out as tables."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from xdeval.errors import InputError
from xdeval.evaluation.breakdown import FALSE_ALARM_THRESHOLD, Breakdown
from xdeval.evaluation.published import PUBLISHED, Published
from xdeval.evaluation.reproduce import Reproduction
from xdeval.evaluation.results import Comparison, Difference, Evaluation, Figures, Setting
from xdeval.evaluation.segments import SegmentResult
from xdeval.metrics.bootstrap import Interval
from xdeval.metrics.curves import METRIC_TITLES, Metric
from xdeval.report import wording
from xdeval.report.table import Cell, Column, Row, Table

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
        raise InputError(
            "the published figures are for XD-Violence's own labels; drop `published=True`"
        )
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
