"""The pooled metrics of a system, or of a slice of its videos, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xdeval.arrays import Flags, Floats
from xdeval.evaluation.resampling import Resampling
from xdeval.evaluation.results import Figures
from xdeval.metrics.bootstrap import interval, over_seeds
from xdeval.metrics.curves import METRICS, Metric
from xdeval.scores.timeline import Timeline


@dataclass(frozen=True)
class Measurement:
    figures: Figures
    draws: dict[Metric, Floats]


def measure(
    runs: Sequence[Timeline], resampling: Resampling, videos: Flags | None = None
) -> Measurement:
    curves = [run.curve(videos) for run in runs]
    run_draws = [resampling.draws(run, videos) for run in runs]
    fields: dict[str, Any] = {}
    draws = {}
    for metric in METRICS:
        values = np.sort([getattr(curve, metric) for curve in curves])
        defined = not np.isnan(values[0])
        if defined and run_draws[0]:
            by_run = np.array([run[metric] for run in run_draws])
            draws[metric] = over_seeds(values, by_run, resampling.seed)
        fields[metric] = float(values.mean()) if defined else None
        fields[f"{metric}_spread"] = (
            float(values.std(ddof=1)) if defined and len(runs) > 1 else None
        )
        # The spread of seeds can carry a draw past what any score could reach.
        fields[f"{metric}_interval"] = (
            interval(draws[metric].clip(0, 100)) if metric in draws else None
        )
    frames, positives = curves[0].frames, int(curves[0].hits[0])
    figures = Figures(
        **fields,
        chance=100 * positives / frames,
        videos=len(runs[0].benchmark.ids) if videos is None else int(videos.sum()),
        frames=frames,
        positive_frames=positives,
        runs=len(runs),
    )
    return Measurement(figures, draws)
