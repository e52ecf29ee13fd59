"""The frozen results, and the file in which one is saved. Figures are in percent and unrounded."""

import json
import math
import os
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import xdeval
from xdeval.errors import InputError, naming
from xdeval.files import PathLike, write_text
from xdeval.metrics.bootstrap import Interval
from xdeval.metrics.curves import METRIC_TITLES, Metric
from xdeval.records import Result, load_json

FORMAT_VERSION = 1
SIGNIFICANCE = 0.05
TIE_GAP_WORTH_SAYING = 0.1
FALSE_ALARM_THRESHOLD = 0.5
MEASURES: dict[str, str] = {
    **{str(metric): title for metric, title in METRIC_TITLES.items()},
    "violent_ap": "Violent-only AP",
    "violent_auc": "Violent-only AUC",
    "within_video_auc": "Within-video AUC",
    "false_alarm_rate": "False alarm rate",
}
"""All that a paper's table can show of a system, with the titles."""

_KIND_KEY = "xdeval_result"
# A saved file names its kind, and only these classes are ever built from one.
_KINDS = {
    "evaluation": ("results", "Evaluation"),
    "comparison": ("results", "Comparison"),
    "breakdown": ("breakdown", "Breakdown"),
    "breakdowns": ("breakdown", "Breakdowns"),
    "events": ("events", "EventResult"),
    "segments": ("segments", "SegmentResult"),
    "paper": ("paper_file", "PaperResult"),
    "reproductions": ("published", "Reproductions"),
}
_LARGEST_RESULT_BYTES = 2**22


class WholeResult(Result):
    """What one command finds. It can be saved and loaded back, and it displays as a table."""

    def to_dict(self) -> dict[str, Any]:
        (kind,) = (kind for kind, (_, name) in _KINDS.items() if name == type(self).__name__)
        return {_KIND_KEY: kind, "format_version": FORMAT_VERSION, **super().to_dict()}

    def save(self, path: PathLike) -> None:
        """Write the JSON that `load_result` reads."""
        write_text(path, json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n")

    def _repr_html_(self) -> str:
        return xdeval.table(self).to_html()  # Tables are a layer above, and load on first use.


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

    def merit(self, metric: Metric) -> float:
        """The figure to rank by. A lead in AP that only ties give is no lead."""
        if metric == "ap" and self.has_tie_gap:
            return min(self.ap, self.step_ap)
        return self.value(metric) or 0


@dataclass(frozen=True, kw_only=True)
class Conditions(Result):
    """What was scored against what, and how."""

    name: str
    benchmark: str
    protocol: str
    headline: Metric
    """The metric that papers report under this protocol."""
    subset_of: int | None
    """The number of videos in the whole test set, when only part of it was scored."""
    violent_only: bool
    """None of the videos is normal."""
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
class Evaluation(WholeResult, Conditions, Figures):
    below_chance: bool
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

    @property
    def is_significant(self) -> bool:
        return self.verdict in ("better", "worse")


@dataclass(frozen=True)
class Comparison(WholeResult):
    systems: tuple[Evaluation, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]
    lead: Difference | None = None
    """The best system minus the runner-up."""


def load_result(path: PathLike) -> Any:
    """A result that was saved with `save`, or by a command as JSON."""
    with naming(path):
        record = load_json(Path(path).expanduser())
        if not isinstance(record, dict) or _KIND_KEY not in record:
            raise InputError(
                "is not a saved result; write one with `xdeval eval SCORES --out FILE.json`"
            )
        version, kind = record.get("format_version"), str(record[_KIND_KEY])
        if version != FORMAT_VERSION or kind not in _KINDS:
            raise InputError(
                f"is a result of the kind {kind} in format {version}, which this xdeval does not "
                "know; upgrade it"
            )
        module, name = _KINDS[kind]
        return _rebuilt(getattr(import_module(f"xdeval.evaluation.{module}"), name), record, kind)


def is_saved_result(source: Any) -> bool:
    """Scores may be JSON too, so this looks for the key that only results have."""
    if not (isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".json")):
        return False
    path = Path(source).expanduser()
    readable = os.path.isfile(path) and os.access(path, os.R_OK)
    if not readable or path.stat().st_size > _LARGEST_RESULT_BYTES:
        return False
    # Without its zero bytes, UTF-16 from a Windows shell reads as ASCII.
    return f'"{_KIND_KEY}"'.encode() in path.read_bytes().replace(b"\0", b"")


def _rebuilt(hint: Any, value: Any, name: str) -> Any:
    """A value from JSON, as the type that the field called `name` declares."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (UnionType, Union):
        (other,) = set(parts) - {NoneType}
        return None if value is None else _rebuilt(other, value, name)
    if isinstance(hint, type) and is_dataclass(hint) and isinstance(value, dict):
        hints, names = get_type_hints(hint), [each.name for each in fields(hint)]
        return hint(**{key: _rebuilt(hints[key], value.get(key, ...), key) for key in names})
    if origin is dict and isinstance(value, dict):
        return {key: _rebuilt(parts[1], item, name) for key, item in value.items()}
    if origin is tuple and isinstance(value, list) and (... in parts or len(value) == len(parts)):
        return tuple(_rebuilt(parts[0], item, name) for item in value)
    if origin is Literal and value in parts:
        return value
    if (
        (type(value) in (int, float) and math.isfinite(value))
        if hint is float
        else type(value) is hint
    ):
        return value
    raise InputError(f"its entry {name} is missing or damaged; save the result again")
