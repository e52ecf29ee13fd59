"""The files of a training run's folder, and how to find its results."""

import os
from pathlib import Path
from typing import Any

from xdeval.errors import InputError, naming
from xdeval.scores.documents import load_json

SETTINGS = "settings.json"
RESULT = "result.json"
"""Written last, so a run that has it is finished."""
CHECKPOINT = "model.safetensors"
LOCK = ".xdeval-lock"


def scores_name(mode: str) -> str:
    return f"scores-{mode}.npz"


def finished_runs(source: Any) -> list[Path]:
    """The run in this folder, or the one in each of its seed-N folders. Else nothing."""
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(source):
        return []
    candidates = [Path(source), *sorted(Path(source).glob("seed-*"))]
    runs = [run for run in candidates if any((run / name).exists() for name in (LOCK, CHECKPOINT))]
    for run in runs:
        if not (run / RESULT).exists():
            raise InputError(f"{run}: this run is unfinished; repeat its command to resume it")
        if run != runs[0] and _settings_but_seed(run) != _settings_but_seed(runs[0]):
            raise InputError(f"{run}: differs from {runs[0]} in more than its seed; move it away")
    return runs


def trained_with(source: Any) -> dict[str, Any]:
    """A run's benchmark, annotations, fps, stride and partial. Empty for anything else."""
    runs = finished_runs(source)
    return _recorded(runs[0], "data") if runs else {}


def score_files(source: Any, mode: str | None) -> list[Any]:
    """A run folder's test scores, offline unless `mode` says otherwise. Other sources pass."""
    files = []
    for run in finished_runs(source):
        wanted = [run / scores_name(each) for each in ([mode] if mode else ["offline", "online"])]
        if not (found := [path for path in wanted if path.exists()]):
            raise InputError(
                f"{run}: has no {mode or 'test'} scores; make them with `xdeval run {run}`"
            )
        files.append(found[0])
    return files or [source]


def _settings_but_seed(run: Path) -> dict[str, Any]:
    return _recorded(run, "settings") | {"seed": None}


def _recorded(run: Path, part: str) -> dict[str, Any]:
    with naming(run / SETTINGS):
        record = load_json(run / SETTINGS)
        if not (isinstance(record, dict) and isinstance(record.get(part), dict)):
            raise InputError("is damaged; restore it, or give the run's score file instead")
    return dict(record[part])
