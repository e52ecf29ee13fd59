"""The pooled metrics of a system, or of a slice of its videos, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from xdeval.align import Timeline
from xdeval.arrays import Flags, Floats, Integers
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.ids import source_of
from xdeval.errors import InputError, choose
from xdeval.evaluation.results import Figures
from xdeval.metrics.bootstrap import draw_weights, interval, over_seeds, resample
from xdeval.metrics.curves import METRICS, Metric

RESAMPLES = 1000
MAX_RESAMPLES = 100_000
FEW_GROUPS = 30


def require_resamples(resamples: int, by: str, seed: int) -> None:
    choose("resampling unit", by, dict.fromkeys(["source", "video"]))
    if not (resamples == 0 or 100 <= resamples <= MAX_RESAMPLES):
        raise InputError(f"`resamples=` must be 0, or from 100 to {MAX_RESAMPLES:,}")
    if seed < 0:
        raise InputError("`seed=` must be 0 or more")


@dataclass(frozen=True, eq=False)
class Resampling:
    """One set of draws, shared by every system and slice so that differences are paired."""

    benchmark: Benchmark
    resamples: int = RESAMPLES
    by: str = "source"
    seed: int = 0

    def __post_init__(self) -> None:
        require_resamples(self.resamples, self.by, self.seed)

    @cached_property
    def group_of_video(self) -> Integers:
        ids = self.benchmark.ids
        if self.by == "video":
            return np.arange(len(ids))
        return np.unique([source_of(video) for video in ids], return_inverse=True)[1]

    @property
    def groups(self) -> int:
        return int(self.group_of_video.max()) + 1

    @cached_property
    def weights(self) -> Integers:
        return draw_weights(self.groups, self.resamples, self.seed)

    def draws(self, timeline: Timeline, videos: Flags | None = None) -> dict[Metric, Floats]:
        """Each metric in each resample. Empty when there is nothing to resample."""
        kept = slice(None) if videos is None else videos[timeline.video_of]
        if not self.resamples:
            return {}
        groups = self.group_of_video[timeline.video_of[kept]]
        if groups.min() == groups.max():
            return {}
        items = timeline.scores[kept], timeline.positives[kept], timeline.frames[kept]
        return resample(*items, groups, self.weights)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.resamples and self.groups == 1:
            return (f"There is one {self.by} only, so there is no interval.",)
        if self.resamples and self.groups < FEW_GROUPS:
            return (f"With only {self.groups} {self.by}s, the intervals are rough.",)
        return ()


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
