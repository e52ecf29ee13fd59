"""Short plain-text summaries."""

from collections.abc import Sequence

from xdeval.evaluation.events import EventResult
from xdeval.evaluation.results import Evaluation, Setting
from xdeval.metrics.curves import METRIC_TITLES
from xdeval.report import wording
from xdeval.report.table import printable


def evaluation_summary(result: Evaluation) -> str:
    lines = []
    for metric in wording.headline_first(result.headline):
        text = wording.number(result.value(metric)) or "undefined: no frame is normal"
        if (spread := result.spread(metric)) is not None:
            text += f" ± {spread:.2f} over {result.runs} runs"
        if interval := result.interval(metric):
            text += f"  (95% interval {wording.span(interval)})"
        if metric == result.headline and result.subset_of:
            text += "  SUBSET"
        if metric == "ap" and result.has_tie_gap:
            text += f"  {wording.tie_warning(result)}"
        lines.append((METRIC_TITLES[metric], text))
    lines += [
        ("Chance", f"{result.chance:.2f}  (the AP of random scores)"),
        (
            "Counts",
            f"{result.videos:,} videos, {result.frames:,} frames, "
            f"{result.positive_frames:,} violent",
        ),
    ]
    method = [wording.interval_method(result, seeds=result.runs > 1)] if result.ap_interval else []
    return _summary(result, lines, method)


def events_summary(result: EventResult) -> str:
    rule = [
        repr(result.threshold),
        f"off below {result.off_threshold:g}" * (result.off_threshold < result.threshold),
        f"merged within {result.merge_seconds:g} s" * bool(result.merge_seconds),
        f"at least {result.min_seconds:g} s long" * bool(result.min_seconds),
    ]
    delay = wording.number(result.median_delay_seconds)
    lines = [
        ("Threshold", ", ".join(filter(None, rule))),
        ("Event recall", f"{result.event_recall:.2f}  ({result.detected:,} of {result.events:,})"),
        ("Median delay", f"{delay} s to the first flagged frame" if delay else "none caught"),
        (
            "False alarms",
            f"{result.false_alarms_per_hour:.2f} per hour  ({result.false_alarms:,} in "
            f"{result.normal_hours:.1f} hours of normal frames)",
        ),
        ("Time flagged", f"{result.normal_time_flagged:.2f}% of normal frames"),
    ]
    if result.budget is None:
        return _summary(result, lines, [])
    fitted = (
        f"The threshold was fitted to these labels for {result.budget:g} false alarms per hour, "
        "so expect a little more on new footage."
    )
    return _summary(result, lines, [fitted])


def _summary(setting: Setting, lines: list[tuple[str, str]], notes: Sequence[str]) -> str:
    lines = [*lines, ("Scores", setting.alignment), ("Signature", setting.signature)]
    width = max(len(label) for label, _ in lines)
    text = [f"{wording.label(setting)}: {wording.scope(setting)}", ""]
    text += [f"{label:<{width}}  {value}" for label, value in lines]
    if notes or setting.notes:
        text += ["", *notes, *setting.notes]
    return "\n".join(map(printable, text)) + "\n"
