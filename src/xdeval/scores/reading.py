"""Choose the reader for a path or an object in memory."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from xdeval.arrays import MAX_VALUES, require_within_limit
from xdeval.errors import InputError, naming
from xdeval.files import MAX_TEXT_BYTES, open_binary
from xdeval.records import load_json
from xdeval.scores.binary import NpyStream, read_npy, read_npz, read_pt, read_streams
from xdeval.scores.documents import from_document, from_pairs, read_json, read_json_lines
from xdeval.scores.score_set import FLAT, Decisions, ScoreSet, named_arrays
from xdeval.scores.tables import is_score_name, read_text

_BINARY_READERS = {".npy": read_npy, ".npz": read_npz, ".pt": read_pt, ".pth": read_pt}
_TEXT_READERS = {
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".csv": read_text,
    ".tsv": read_text,
    ".txt": read_text,
}


def source_name(source: Any) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "scores"


def read_scores(source: Any, *, column: str | None = None) -> ScoreSet:
    if isinstance(source, ScoreSet):
        return replace(source, values=named_arrays(source.values.items()), decisions=Decisions())
    if isinstance(source, str | os.PathLike):
        scores = _read_path(Path(source).expanduser(), column)
    else:
        scores = from_document(source, column)
    if len(scores.values) == 1:
        (name,) = scores.values
        if name == "arr_0" or (name.isalpha() and is_score_name(name)):
            return scores.renamed({FLAT: name})
    return scores


def _read_path(path: Path, column: str | None) -> ScoreSet:
    suffix = path.suffix.lower()
    if os.path.isdir(path):
        return _read_folder(path, column)
    if not os.path.exists(path):
        raise InputError("does not exist; check the path")
    if suffix in _BINARY_READERS:
        return _BINARY_READERS[suffix](path)
    if suffix in _TEXT_READERS:
        _require_text_within_limit(path, b"," if "json" in suffix else b"\n")
        return _TEXT_READERS[suffix](path, column)
    if suffix in (".pkl", ".pickle"):
        raise InputError(
            "is a pickle, which xdeval never runs. If you trust it, re-save it: "
            "x = pickle.load(open(FILE, 'rb')), then np.savez('scores.npz', **x) for a dict of "
            "videos, or np.save('scores.npy', x) for a vector"
        )
    known = ", ".join([*_BINARY_READERS, *_TEXT_READERS])
    raise InputError(f"is not a kind of file that xdeval reads; give a folder, or one of {known}")


def _require_text_within_limit(path: Path, separator: bytes) -> None:
    """Counting separators is far quicker than parsing, and needs no memory."""
    if 2 * MAX_VALUES < path.stat().st_size <= MAX_TEXT_BYTES:
        with open_binary(path) as file:
            blocks = iter(partial(file.read, 2**20), b"")
            require_within_limit(sum(block.count(separator) for block in blocks))


def _read_folder(folder: Path, column: str | None) -> ScoreSet:
    files: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in (".npy", ".json"):
                files[str(path.relative_to(folder))] = path
    if not files:
        raise InputError("holds no .npy or .json file; give the folder with one file a video")
    arrays = {name: path for name, path in files.items() if path.suffix.lower() == ".npy"}
    streams = {name: NpyStream.of_file(path) for name, path in arrays.items()}
    contents: dict[str, Any] = dict(read_streams(streams)) if streams else {}
    require_within_limit(sum(path.stat().st_size for path in files.values()) / 20)

    def pairs() -> Iterator[tuple[str, Any]]:
        for name, path in files.items():
            with naming(name):
                content = contents[name] if name in contents else load_json(path)
            yield name, content

    return from_pairs(pairs(), column)
