"""Rebuild the paper's tables, over several seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from xdeval.errors import InputError, choose, listing
from xdeval.evaluation.compare import compare_systems
from xdeval.evaluation.measuring import Resampling
from xdeval.evaluation.results import Comparison
from xdeval.features import Sources, find_features
from xdeval.files import PathLike
from xdeval.records import Result
from xdeval.training.api import check, run_all, seed_jobs, trained_system
from xdeval.training.recipes import METHODS
from xdeval.training.request import Request
from xdeval.training.settings import Settings

PAPER_MODALITIES = ("rgb", "audio")


@dataclass(frozen=True)
class Variant:
    name: str
    published: float | None = None
    """AP on XD-Violence, as Wu et al. report it."""
    detector: str = "hlnet"
    mode: str = "offline"
    modalities: tuple[str, ...] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)


def _input(name: str, published: float | None = None) -> Variant:
    return Variant(name, published, modalities=tuple(name.split("+")))


_OFFLINE = Variant("HL-Net offline", 78.64)
_ONLINE = Variant("HL-Net online", 73.67, mode="online")
# The full model comes first, so that every other row is tested against it.
TABLES = {
    "modalities": [
        _input("rgb+audio", 78.64),
        _input("audio", 60.50),
        _input("flow", 69.43),
        _input("rgb", 75.41),
        _input("flow+audio", 72.96),
        _input("c3d+audio", 67.19),
    ],
    "branches": [
        Variant(name, published, overrides={"branches": name})
        for name, published in {
            "H+L+S": 78.64,
            "H": 75.44,
            "L": 76.60,
            "S": 75.40,
            "H+L": 77.23,
            "H+S": 77.05,
            "L+S": 77.70,
        }.items()
    ],
    "baselines": [
        _OFFLINE,
        _ONLINE,
        Variant("SVM", 50.78, "svm"),
        Variant("One-class SVM", 27.25, "ocsvm"),
        Variant("Hasan et al.", 30.77, "hasan"),
        Variant("Sultani et al.", 73.20, "sultani"),
    ],
    "online": [_OFFLINE, _ONLINE],
}


@dataclass(frozen=True)
class Ablation(Result):
    table: str
    comparison: Comparison
    published: dict[str, float]
    """By row, where the data and the input are the paper's."""


def ablate(table: str, features: Sources, out: PathLike, **options: Any) -> Ablation:
    """Train the rows of a table into `out`, where tables share their runs. Options as `train`."""
    request = Request.of(features, options, seeds=3)
    variants, notes = _variants(table, request)
    jobs = {}
    for variant in variants:
        settings = _settings(variant, request)
        test, _ = check(settings)
        if test is None:
            raise InputError("a table needs test labels; give `annotations=FILE`")
        folder = Path(out, _folder_name(settings))
        jobs[variant.name] = seed_jobs(settings, folder, request, nested=True)
    distinct = {job.folder: job for row in jobs.values() for job in row}
    results = run_all(list(distinct.values()), request)
    systems = [trained_system(v.name, jobs[v.name], test, v.mode) for v in variants]
    comparison = compare_systems(systems, Resampling(systems[0].benchmark))
    notes += dict.fromkeys(note for result in results for note in result["notes"])
    published = {
        variant.name: variant.published
        for variant in variants
        if variant.published
        and systems[0].benchmark.name == "xd-violence"
        and (variant.modalities or jobs[variant.name][0].settings.modalities == PAPER_MODALITIES)
    }
    return Ablation(table, replace(comparison, notes=(*comparison.notes, *notes)), published)


def _variants(table: str, request: Request) -> tuple[list[Variant], list[str]]:
    variants = choose("table", table, TABLES)
    if table != "modalities":
        return variants, []
    streams = request.modalities or tuple(find_features(request.data.features).streams)
    rows = [variant for variant in variants if set(variant.modalities) <= set(streams)]
    if others := [s for s in streams if not any(s in v.modalities for v in variants)]:
        fused = [f"{stream}+audio" for stream in others if "audio" in streams]
        rows += map(_input, [*fused, *others])
    absent = [variant.name for variant in variants if variant not in rows]
    return rows, [f"Left out for want of features: {listing(absent, 6)}."] * bool(absent)


def _settings(variant: Variant, request: Request) -> Settings:
    from xdeval.training.preparation import default_modalities

    own = replace(
        request,
        modalities=variant.modalities
        or request.modalities
        or default_modalities(find_features(request.data.features)),
        overrides={**request.overrides, **variant.overrides},
    )
    if variant.detector != "hlnet":
        # HL-Net's learning rate or dropout would only handicap a baseline.
        shared = {"epochs", "max_snippets", "select", "validation_share"}
        overrides = {key: value for key, value in own.overrides.items() if key in shared}
        own = replace(own, recipe="release", init=None, overrides=overrides)
    return own.settings(variant.detector)


def _folder_name(settings: Settings) -> str:
    parts = [settings.detector, "+".join(settings.modalities)]
    if "branches" in METHODS[settings.detector].settings:
        parts.append("".join(branch[0].upper() for branch in settings.recipe.branches))
    return "_".join(parts)
