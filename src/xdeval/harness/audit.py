"""Test what a detector claims: that it is online, and that it uses each of its inputs."""

from dataclasses import dataclass
from typing import Unpack

from xdeval.detectors import Detector, Mode
from xdeval.errors import InputError
from xdeval.evaluation.compare import compare_systems
from xdeval.evaluation.measuring import RESAMPLES, Resampling
from xdeval.evaluation.results import Comparison
from xdeval.evaluation.systems import load_systems
from xdeval.features import FeatureIndex, Progress, Sources
from xdeval.files import PathLike
from xdeval.harness.causality import Causality, probe_causality
from xdeval.harness.plan import Settings, plan_run
from xdeval.harness.reliance import score_variants
from xdeval.records import Result


@dataclass(frozen=True)
class Audit(Result):
    detector: str
    mode: Mode
    causality: Causality
    reliance: Comparison | None
    """Each variant minus the plain run. None unless two or more labelled videos, one of them
    violent, were scored."""

    @property
    def passed(self) -> bool:
        """Only an online run can fail, since an offline one may look ahead."""
        return self.mode == "offline" or self.causality.causal


def audit_detector(
    detector: Detector | PathLike,
    features: Sources | FeatureIndex,
    *,
    resamples: int = RESAMPLES,
    resample_by: str = "source",
    seed: int = 0,
    progress: Progress | None = None,
    **settings: Unpack[Settings],
) -> Audit:
    """With `benchmark=None` there are no labels, so only causality is tested."""
    if seed < 0:
        raise InputError("`seed=` must be 0 or more")
    plan = plan_run(detector, features, **settings)
    causality, reliance = probe_causality(plan.scorer, plan.videos, seed=seed), None
    if plan.benchmark and len(plan.videos) > 1 and plan.benchmark.violent.any():
        resampling = Resampling(plan.benchmark, resamples, resample_by, seed)
        variants = score_variants(plan, seed=seed, progress=progress)
        reliance = compare_systems(load_systems(variants, benchmark=plan.benchmark), resampling)
    return Audit(plan.detector.name, plan.mode, causality, reliance)
