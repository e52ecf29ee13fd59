"""The frozen results. Figures are in percent and unrounded."""

from dataclasses import dataclass

from xdeval.metrics.bootstrap import Interval
from xdeval.metrics.curves import Metric
from xdeval.records import Result

TIE_GAP_WORTH_SAYING = 0.1


@dataclass(frozen=True, kw_only=True)
class Figures(Result):
    ap: float
    step_ap: float
    roc_auc: float | None
    """None when no frame is normal."""
    ap_interval: Interval | None
    step_ap_interval: Interval | None
    roc_auc_interval: Interval | None
    chance: float
    """The share of violent frames, which is the AP of random scores."""
    videos: int
    frames: int
    positive_frames: int
    runs: int
    """How many training seeds the figures are the mean of."""
    ap_spread: float | None
    """The standard deviation over those seeds."""
    step_ap_spread: float | None
    roc_auc_spread: float | None

    def value(self, metric: Metric) -> float | None:
        return getattr(self, metric)  # type: ignore[no-any-return]

    def interval(self, metric: Metric) -> Interval | None:
        return getattr(self, f"{metric}_interval")  # type: ignore[no-any-return]

    def spread(self, metric: Metric) -> float | None:
        return getattr(self, f"{metric}_spread")  # type: ignore[no-any-return]

    @property
    def has_tie_gap(self) -> bool:
        return abs(self.ap - self.step_ap) > TIE_GAP_WORTH_SAYING


@dataclass(frozen=True, kw_only=True)
class Setting(Result):
    """What was scored against what, and how."""

    name: str
    benchmark: str
    protocol: str
    subset_of: int | None
    """The number of videos in the whole test set, when only part of it was scored."""
    alignment: str
    smooth: float
    modality: str | None
    mode: str | None
    selected_on_test: bool
    trained_on_test: bool
    synthetic: bool
    signature: str
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Evaluation(Setting, Figures):
    headline: Metric
    """The metric that papers report under this protocol."""
    resamples: int
    resample_by: str
    groups: int
    """The number of sources, or videos, that were resampled."""
    seed: int


@dataclass(frozen=True)
class Gap(Result):
    difference: float
    interval: Interval | None
    p_value: float | None
    """Two-sided, and Holm-corrected over all systems compared with the first."""


@dataclass(frozen=True, kw_only=True)
class Difference(Result):
    """A system minus the baseline. The interval and p-value here are those of AP."""

    name: str
    baseline: str
    ap_difference: float
    interval: Interval | None
    p_value: float | None
    step_ap: Gap
    roc_auc: Gap | None
    verdict: str
    """On the headline metric: better, worse, not significant, ties only, or untested."""

    def gap(self, metric: Metric) -> Gap | None:
        ap = Gap(self.ap_difference, self.interval, self.p_value)
        return {"ap": ap, "step_ap": self.step_ap, "roc_auc": self.roc_auc}[metric]


@dataclass(frozen=True)
class Comparison(Result):
    systems: tuple[Evaluation, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]
