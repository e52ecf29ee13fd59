"""Evaluate violence detectors on the XD-Violence benchmark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xdeval.errors import (
    DownloadError,
    InputError,
    MissingExtraError,
    OutputError,
    TrainingError,
    XdevalError,
)
from xdeval.version import __version__

if TYPE_CHECKING:
    from xdeval.benchmark import Benchmark as Benchmark
    from xdeval.benchmark import load_benchmark as load_benchmark
    from xdeval.detectors import Detector as Detector
    from xdeval.detectors import load_detector as load_detector
    from xdeval.detectors import torch_detector as torch_detector
    from xdeval.detectors.live import LiveScorer as LiveScorer
    from xdeval.evaluation.breakdown import breakdown as breakdown
    from xdeval.evaluation.compare import compare as compare
    from xdeval.evaluation.evaluate import evaluate as evaluate
    from xdeval.evaluation.events import evaluate_events as evaluate_events
    from xdeval.evaluation.results import Comparison as Comparison
    from xdeval.evaluation.results import Evaluation as Evaluation
    from xdeval.evaluation.segments import segment_map as segment_map
    from xdeval.evaluation.systems import Seeds as Seeds
    from xdeval.features import check_features as check_features
    from xdeval.harness import audit_detector as audit_detector
    from xdeval.harness import run_detector as run_detector
    from xdeval.metrics.curves import compute_ap as compute_ap
    from xdeval.scores import ScoreSet as ScoreSet
    from xdeval.scores import SystemInfo as SystemInfo
    from xdeval.scores import save_scores as save_scores
    from xdeval.training.ablation import ablate as ablate
    from xdeval.training.api import train as train

# Loaded on first use, so that the command line starts without NumPy.
_MODULES = {
    "Benchmark": "benchmark",
    "load_benchmark": "benchmark",
    "breakdown": "evaluation.breakdown",
    "compare": "evaluation.compare",
    "evaluate": "evaluation.evaluate",
    "evaluate_events": "evaluation.events",
    "Comparison": "evaluation.results",
    "Evaluation": "evaluation.results",
    "segment_map": "evaluation.segments",
    "Seeds": "evaluation.systems",
    "Detector": "detectors",
    "load_detector": "detectors",
    "LiveScorer": "detectors.live",
    "torch_detector": "detectors",
    "check_features": "features",
    "audit_detector": "harness",
    "run_detector": "harness",
    "compute_ap": "metrics.curves",
    "ScoreSet": "scores",
    "SystemInfo": "scores",
    "save_scores": "scores",
    "train": "training.api",
    "ablate": "training.ablation",
}

__all__ = [
    "DownloadError",
    "InputError",
    "MissingExtraError",
    "OutputError",
    "TrainingError",
    "XdevalError",
    "__version__",
]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'xdeval' has no attribute {name!r}")
    return getattr(import_module(f"xdeval.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
