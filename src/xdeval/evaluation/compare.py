"""Evaluate one system, or compare several on the same resamples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from xdeval.align import Keywords
from xdeval.evaluation.measuring import RESAMPLES, Measurement, Resampling, measure
from xdeval.evaluation.results import (
    SIGNIFICANCE,
    Comparison,
    Difference,
    Evaluation,
    Figures,
    Gap,
)
from xdeval.evaluation.systems import System, Systems, load_systems, with_options
from xdeval.metrics.bootstrap import holm, interval, p_value
from xdeval.metrics.curves import METRICS, Metric

BELOW_CHANCE_NOTE = (
    "The scores are BELOW CHANCE: they rank normal frames above violent ones. They are probably "
    "inverted, so that a high score means normal, or their videos are in the wrong order."
)
MIXED_MODES_NOTE = "Online and offline results are mixed: an offline system sees the future."
_CLEARLY_BELOW_CHANCE = 45  # In ROC AUC, for a result that has no interval to test it with.


def evaluate(
    scores: Any,
    *,
    resamples: int = RESAMPLES,
    resample_by: str = "source",
    seed: int = 0,
    **options: Unpack[Keywords],
) -> Evaluation:
    """AP, step AP and ROC AUC with 95% intervals.

    `scores` is a path, `public:NAME`, a mapping of video id to array, a flat array, or Seeds of
    those. The options are those of `xdeval eval`: benchmark, protocol, annotations and so on.
    """
    system = System.load(with_options(scores, **options))
    return evaluate_system(system, Resampling(system.benchmark, resamples, resample_by, seed))


def evaluate_system(system: System, resampling: Resampling) -> Evaluation:
    return _as_evaluation(system, measure(system.runs, resampling).figures, resampling)


def _as_evaluation(system: System, figures: Figures, resampling: Resampling) -> Evaluation:
    conditions = system.conditions_with(resampling.signature)
    if figures.roc_auc_interval:
        below_chance = figures.roc_auc_interval[1] < 50
    else:
        below_chance = figures.roc_auc is not None and figures.roc_auc < _CLEARLY_BELOW_CHANCE
    notes = (*[BELOW_CHANCE_NOTE] * below_chance, *conditions.notes, *resampling.notes)
    return Evaluation(
        **vars(figures),
        **vars(replace(conditions, notes=notes)),
        below_chance=below_chance,
        resamples=resampling.resamples,
        resample_by=resampling.by,
        groups=resampling.groups,
        seed=resampling.seed,
    )


def compare(
    systems: Systems,
    *,
    resamples: int = RESAMPLES,
    resample_by: str = "source",
    seed: int = 0,
    **options: Unpack[Keywords],
) -> Comparison:
    """Each system minus the first, with a paired interval and a Holm-corrected p-value.

    `systems` is a list, or a mapping by name, of anything that `evaluate` takes.
    """
    loaded = load_systems(systems, **options)
    return compare_systems(loaded, Resampling(loaded[0].benchmark, resamples, resample_by, seed))


def compare_systems(systems: Sequence[System], resampling: Resampling) -> Comparison:
    measured = [measure(system.runs, resampling) for system in systems]
    results = tuple(
        _as_evaluation(system, measurement.figures, resampling)
        for system, measurement in zip(systems, measured, strict=True)
    )
    differences = _differences(results, measured)
    return Comparison(results, differences, _unlike(results), _lead(results, measured))


def _differences(
    results: Sequence[Evaluation], measured: Sequence[Measurement]
) -> tuple[Difference, ...]:
    gaps = {metric: _gaps(measured, metric) for metric in METRICS}
    differences = []
    for index, result in enumerate(results[1:]):
        own = {metric: found[index] for metric, found in gaps.items() if found}
        differences.append(
            Difference(
                name=result.name,
                baseline=results[0].name,
                ap_difference=own["ap"].difference,
                interval=own["ap"].interval,
                p_value=own["ap"].p_value,
                step_ap=own["step_ap"],
                roc_auc=own.get("roc_auc"),
                verdict=_verdict(own, result.headline),
            )
        )
    return tuple(differences)


def _lead(results: Sequence[Evaluation], measured: Sequence[Measurement]) -> Difference | None:
    """One planned test, so it needs no correction. A leaked system takes no part."""
    honest = [at for at, result in enumerate(results) if not result.trained_on_test]
    if len(honest) < 2:
        return None
    best, second, *_ = sorted(honest, key=lambda at: -results[at].merit(results[at].headline))
    return _differences([results[second], results[best]], [measured[second], measured[best]])[0]


def _gaps(measured: Sequence[Measurement], metric: Metric) -> list[Gap]:
    baseline, *others = measured
    if (first := baseline.figures.value(metric)) is None:
        return []
    differences = [(other.figures.value(metric) or 0) - first for other in others]
    if metric not in baseline.draws:
        return [Gap(difference, None, None) for difference in differences]
    paired = [other.draws[metric] - baseline.draws[metric] for other in others]
    p_values = holm([p_value(draws) for draws in paired])
    return list(map(Gap, differences, map(interval, paired), p_values))


def _verdict(gaps: dict[Metric, Gap], headline: Metric) -> str:
    gap, step = gaps.get(headline), gaps["step_ap"]
    if gap is None or gap.p_value is None or step.p_value is None:
        return "untested"
    if gap.p_value >= SIGNIFICANCE:
        return "not significant"
    holds_in_step_ap = step.p_value < SIGNIFICANCE and step.difference * gap.difference > 0
    # Without ties the two p-values can still fall on either side of the line, by rounding.
    ties_matter = abs(gap.difference - step.difference) > 0.02 * abs(gap.difference)
    if headline == "ap" and ties_matter and not holds_in_step_ap:
        return "ties only"
    return "better" if gap.difference > 0 else "worse"


def _unlike(results: Sequence[Evaluation]) -> tuple[str, ...]:
    """Notes on what makes these results an uneven comparison."""
    notes = []
    if len({result.mode for result in results} - {None}) > 1:
        notes.append(MIXED_MODES_NOTE)
    inputs = {frozenset(r.modality.lower().split("+")) for r in results if r.modality}
    if len(inputs) > 1:
        notes.append("Modalities are mixed: a gap may come from the input, not the method.")
    if len({result.selected_on_test for result in results}) > 1:
        notes.append("Some checkpoints were chosen on the test set, which flatters them.")
    return tuple(notes)
