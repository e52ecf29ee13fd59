"""A run's folder. Files are replaced atomically, so a kill loses one epoch at most."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from xdeval.errors import InputError, OutputError, listing, naming
from xdeval.files import write_text
from xdeval.scores.documents import load_json
from xdeval.scores.run_folders import CHECKPOINT, LOCK, RESULT, SETTINGS, scores_name
from xdeval.scores.score_set import MODES

FORMAT_VERSION = 1
STATE = "resume.safetensors"
LOG = "log.csv"
CURVE = "curve.png"
# The result goes first and the settings last, so that a half-cleared folder is still a run's.
_FILES = (RESULT, STATE, CHECKPOINT, *map(scores_name, MODES), LOG, CURVE, SETTINGS)
_LOCK_SECONDS = 5


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        names = [path.name for path in self.path.glob("[!.]*")]
        if names and not any((self.path / name).exists() for name in (LOCK, CHECKPOINT)):
            raise OutputError(
                f"{self.path}: holds {listing(names, 3)}, and is not one run's folder; "
                "choose another --out"
            )
        lock = FileLock(self.path / LOCK, timeout=_LOCK_SECONDS)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise OutputError(f"{self.path}: another process is training it; wait for it") from None
        except OSError as error:
            message = f"{self.path}: cannot be written ({error.strerror}); choose another --out"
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
                    "choose another --out, or give --overwrite"
                )
            for name in _FILES:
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
