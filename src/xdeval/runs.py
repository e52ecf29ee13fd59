"""A training run's folder: its settings, its test labels, its scores and its checkpoint.

Files are replaced atomically, so a kill loses one epoch at most.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from xdeval.align import Options, align
from xdeval.benchmark import Benchmark, LabelChoice
from xdeval.errors import InputError, OutputError, listing, naming
from xdeval.files import write_text
from xdeval.records import load_json
from xdeval.scores.score_set import MODES
from xdeval.timebase import TimeBase

FORMAT_VERSION = 1
SETTINGS = "settings.json"
RESULT = "result.json"
"""Written last, so a run that has it is finished."""
CHECKPOINT = "model.safetensors"
STATE = "resume.safetensors"
LOG = "log.csv"
CURVE = "curve.png"
LOCK = ".xdeval-lock"
_LOCK_SECONDS = 5


@dataclass(frozen=True)
class Run:
    path: Path

    @classmethod
    def find(cls, source: Any) -> list["Run"]:
        """The finished run in this folder, or the one in each of its seed-N folders, if any."""
        if not isinstance(source, str | os.PathLike) or not os.path.isdir(source):
            return []
        candidates = map(cls, [Path(source), *sorted(Path(source).glob("seed-*"))])
        runs = [run for run in candidates if run._is_ours]
        for run in runs:
            if run.result() is None:
                raise InputError(f"{run.path}: is unfinished; repeat its command to resume it")
            if run.settings | {"seed": 0} != runs[0].settings | {"seed": 0}:
                raise InputError(
                    f"{run.path}: differs from {runs[0].path} in more than its seed; move it away"
                )
        return runs

    @property
    def settings(self) -> dict[str, Any]:
        return self._recorded("settings")

    @property
    def labels(self) -> LabelChoice:
        """What it was tested on."""
        data = self._recorded("data")
        return LabelChoice(**{each.name: data.get(each.name) for each in fields(LabelChoice)})

    @property
    def time(self) -> TimeBase:
        """Of its features' rows."""
        return TimeBase.of_stride(self._recorded("data")["stride"])

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT

    def options(self, given: Options) -> Options:
        """How to evaluate its scores: as it was tested, in all that the caller has not given."""
        own_labels = given.benchmark is None and given.annotations is None
        partial = given.partial or (own_labels and self._recorded("data")["partial"])
        return replace(given.or_else(self.labels), partial=partial)

    def benchmark(self, given: LabelChoice) -> Benchmark:
        """Its test set, or the one given. Its own labels may take their lengths from its scores."""
        choice = given.or_else(self.labels)
        scored = any(self.scores_path(mode).exists() for mode in MODES)
        if choice.annotations and not given.annotations and scored:
            return align(self.scores(None), Options(**vars(choice), partial=True)).benchmark
        return Benchmark.of(choice.load())

    def scores_path(self, mode: str) -> Path:
        return self.path / f"scores-{mode}.npz"

    def scores(self, mode: str | None) -> Path:
        """Its test scores, offline unless `mode` says otherwise."""
        for path in map(self.scores_path, [mode] if mode else MODES):
            if path.exists():
                return path
        raise InputError(
            f"{self.path}: has no {mode or 'test'} scores; make them with `xdeval run {self.path}`"
        )

    @property
    def _is_ours(self) -> bool:
        return any((self.path / name).exists() for name in (LOCK, CHECKPOINT))

    def _recorded(self, part: str) -> dict[str, Any]:
        record = self._read(SETTINGS).get(part)
        if not isinstance(record, dict):
            raise InputError(
                f"{self.path / SETTINGS}: is damaged; restore it, or give a score file"
            )
        return record

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        names = [path.name for path in self.path.glob("[!.]*")]
        if names and not self._is_ours:
            raise OutputError(
                f"{self.path}: holds {listing(names, 3)}, and is not one run's folder; "
                "choose another `out=`"
            )
        lock = FileLock(self.path / LOCK, timeout=_LOCK_SECONDS)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise OutputError(f"{self.path}: another process is training it; wait for it") from None
        except OSError as error:
            message = f"{self.path}: cannot be written ({error.strerror}); choose another `out=`"
            raise OutputError(message) from None
        try:
            for draft in self.path.glob(".xdeval-*.tmp"):
                draft.unlink()
            yield
        finally:
            lock.release()

    def claim(
        self, settings: Mapping[str, Any], context: Mapping[str, Any], overwrite: bool
    ) -> None:
        """Start a run here, or accept the one here if `settings` are its own."""
        if (self.path / SETTINGS).exists():
            old = self._read(SETTINGS).get("settings", {})
            new = json.loads(json.dumps(settings))
            changed = [
                f"{key} ({old.get(key)}, now {new[key]})" for key in new if old.get(key) != new[key]
            ]
            if not (changed or overwrite):
                return
            # A run that failed in its first epoch has nothing to lose.
            if not overwrite and any((self.path / name).exists() for name in (STATE, RESULT)):
                raise InputError(
                    f"{self.path}: holds a run with another {listing(changed, 3)}; "
                    "choose another `out=`, or give `overwrite=True`"
                )
            # The result goes first and the settings last, so that a half-cleared folder is a run's.
            scores = [self.scores_path(mode).name for mode in MODES]
            for name in (RESULT, STATE, CHECKPOINT, *scores, LOG, CURVE, SETTINGS):
                (self.path / name).unlink(missing_ok=True)
        self._write(SETTINGS, {"settings": settings, **context})

    def result(self) -> dict[str, Any] | None:
        return self._read(RESULT) if (self.path / RESULT).exists() else None

    def finish(self, result: Mapping[str, Any]) -> None:
        self._write(RESULT, result)
        (self.path / STATE).unlink(missing_ok=True)

    def write_log(self, log: Sequence[Mapping[str, float]]) -> None:
        rows = [",".join(log[0]), *(",".join(map(repr, row.values())) for row in log)]
        write_text(self.path / LOG, "\n".join(rows) + "\n")

    def _write(self, name: str, record: Mapping[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=2)
        write_text(self.path / name, text + "\n")

    def _read(self, name: str) -> dict[str, Any]:
        with naming(self.path / name):
            record = load_json(self.path / name)
            if not isinstance(record, dict) or record.pop("format_version", 0) != FORMAT_VERSION:
                raise InputError(f"is not in run format {FORMAT_VERSION}; upgrade xdeval")
        return record
