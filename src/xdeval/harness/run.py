"""Features in, scores out."""

from typing import Unpack

from xdeval.detectors import Detector, Precision
from xdeval.features import FeatureIndex, Progress, Sources
from xdeval.files import PathLike
from xdeval.harness.plan import Settings, plan_run
from xdeval.harness.scoring import score_videos
from xdeval.scores import ScoreSet


def run_detector(
    detector: Detector | PathLike,
    features: Sources | FeatureIndex,
    *,
    precision: Precision = "float32",
    progress: Progress | None = None,
    **settings: Unpack[Settings],
) -> ScoreSet:
    """Score a benchmark's test videos, or with `benchmark=None`, every video found."""
    plan = plan_run(detector, features, precision=precision, **settings)
    return plan.score_set(score_videos(plan.videos, plan.scorer, progress))
