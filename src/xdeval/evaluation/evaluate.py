"""Score one system."""

from dataclasses import replace
from typing import Any, Unpack

from xdeval.evaluation.figures import measure
from xdeval.evaluation.resampling import RESAMPLES, Resampling
from xdeval.evaluation.results import Evaluation, Figures
from xdeval.evaluation.systems import System
from xdeval.scores.options import Keywords, Options


def evaluate(
    scores: Any,
    *,
    resamples: int = RESAMPLES,
    resample_by: str = "source",
    seed: int = 0,
    **options: Unpack[Keywords],
) -> Evaluation:
    """AP, step AP and ROC AUC with 95% intervals.

    `scores` is a path, a mapping of video id to array, a flat array, or Seeds of those.
    The options are those of `xdeval eval`: benchmark, protocol, annotations, smooth and so on.
    """
    system = System.load(scores, Options(**options))
    return evaluate_system(system, Resampling(system.benchmark, resamples, resample_by, seed))


def evaluate_system(system: System, resampling: Resampling) -> Evaluation:
    figures = measure([run.timeline for run in system.runs], resampling).figures
    return as_evaluation(system, figures, resampling)


def as_evaluation(system: System, figures: Figures, resampling: Resampling) -> Evaluation:
    setting = system.setting
    return Evaluation(
        **vars(figures),
        **vars(replace(setting, notes=setting.notes + resampling.notes)),
        headline=system.benchmark.protocol.headline,
        resamples=resampling.resamples,
        resample_by=resampling.by,
        groups=resampling.groups,
        seed=resampling.seed,
    )
