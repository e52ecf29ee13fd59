"""The phrases and number formats that every output shares."""

from xdeval.benchmark.catalog import DATASETS
from xdeval.errors import counted
from xdeval.evaluation.results import Comparison, Difference, Evaluation, Setting
from xdeval.metrics.bootstrap import Interval
from xdeval.metrics.curves import METRIC_TITLES, METRICS, Metric


def number(value: float | None, style: str = ".2f") -> str:
    return "" if value is None else format(value, style)


def span(interval: Interval | None, style: str = ".1f") -> str:
    return "" if interval is None else f"{interval[0]:{style}} to {interval[1]:{style}}"


def clock(seconds: float) -> str:
    return f"{int(seconds // 60)}:{int(seconds % 60):02}"


def stretch(start_frame: int, end_frame: int, fps: float | None) -> str:
    """As clock times, or as frames where the rate is unknown."""
    if fps is None:
        return f"frames {start_frame:,} to {end_frame:,}"
    return f"{clock(start_frame / fps)}\N{EN DASH}{clock(end_frame / fps)}"


def headline_first(headline: Metric) -> list[Metric]:
    return sorted(METRICS, key=lambda metric: metric != headline)


def in_sentence(metric: Metric) -> str:
    return METRIC_TITLES[metric].replace("Step", "step")


def scope(setting: Setting) -> str:
    """What was scored, such as `XD-Violence, official protocol`."""
    dataset = DATASETS.get(setting.benchmark)
    parts = [dataset.title if dataset else "Custom labels", f"{setting.protocol} protocol"]
    if setting.subset_of:
        parts.append(f"SUBSET of the {setting.subset_of:,} test videos")
    if setting.smooth:
        parts.append(f"smoothed with sigma {setting.smooth:g}")
    if setting.synthetic:
        parts.append("synthetic data")
    return ", ".join(parts)


def label(setting: Setting) -> str:
    """A system's name, with what is known of it."""
    chosen = "checkpoint chosen on the test set" if setting.selected_on_test else None
    leaked = "TRAINED ON TEST VIDEOS" if setting.trained_on_test else None
    parts = (setting.name, setting.modality, setting.mode, chosen, leaked)
    return ", ".join(dict.fromkeys(filter(None, parts)))


def interval_method(result: Evaluation, *, seeds: bool) -> str:
    covers = "and, for means of several runs, of" if seeds else "not of"
    return (
        f"95% intervals from {result.resamples:,} resamples of "
        f"{counted(result.groups, result.resample_by)}. "
        f"They cover the choice of test videos, {covers} training seeds."
    )


def tie_warning(result: Evaluation) -> str:
    return f"ties put AP {result.ap - result.step_ap:+.2f} from step AP"


def verdict(difference: Difference, headline: Metric) -> str:
    name, baseline, gap = difference.name, difference.baseline, difference.gap(headline)
    claim = {
        "better": f"{name} is better than {baseline}",
        "worse": f"{name} is worse than {baseline}",
        "not significant": f"{name} cannot be told apart from {baseline}",
        "ties only": f"{name} differs from {baseline} only through tied scores",
        "untested": f"{name} against {baseline}, untested",
    }[difference.verdict]
    if gap is None:
        return f"{claim}."
    text = f"{claim}: {gap.difference:+.2f} {in_sentence(headline)}"
    if gap.interval:
        text += f" ({span(gap.interval, '+.2f')}, p = {gap.p_value:.3f})"
    if difference.verdict == "ties only":
        text += f", but {difference.step_ap.difference:+.2f} in step AP"
    return f"{text}."


def verdicts(comparison: Comparison) -> list[str]:
    headline = comparison.systems[0].headline
    return [verdict(difference, headline) for difference in comparison.differences]
