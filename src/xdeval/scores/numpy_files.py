"""Read .npy and .npz files. Headers are checked against the size limit before any data."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from xdeval.arrays import (
    MAX_VALUES,
    Array,
    describe_wrong_content,
    read_npy_header,
    read_npy_values,
    require_within_limit,
)
from xdeval.errors import InputError, naming
from xdeval.files import open_binary
from xdeval.scores.saved import SavedScores, from_arrays
from xdeval.scores.score_set import METADATA_KEY, parse_metadata

_MAX_METADATA_BYTES = 2**20


@dataclass(frozen=True)
class NpyStream:
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int

    @classmethod
    def of_file(cls, path: Path) -> "NpyStream":
        return cls(partial(open_binary, path), path.stat().st_size if path.exists() else 0)

    def read(self) -> Array:
        with self.open() as file:
            return read_npy_values(file, read_npy_header(file), stream_bytes=self.size)


def read_npy(path: Path) -> SavedScores:
    return SavedScores(flat=NpyStream.of_file(path).read())


def read_npz(path: Path) -> SavedScores:
    with open_archive(path, "an .npz") as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if len(members) < len(archive.infolist()):
            raise InputError("holds two arrays under one name; save each video once")
        metadata = members.pop(METADATA_KEY, None)
        described = parse_metadata(_read_string(archive, metadata)) if metadata else {}
        streams = {
            name: NpyStream(partial(archive.open, member), member.file_size)
            for name, member in members.items()
        }
        return replace(read_streams(streams), **described)


def read_streams(streams: Mapping[str, NpyStream]) -> SavedScores:
    if sum(stream.size for stream in streams.values()) > MAX_VALUES:
        claimed = 0
        for name, stream in streams.items():
            with naming(name), stream.open() as file:
                claimed += read_npy_header(file).size
            require_within_limit(claimed)
    arrays = []
    for name, stream in streams.items():
        with naming(name):
            arrays.append((name, stream.read()))
    return from_arrays(arrays)


@contextmanager
def open_archive(path: Path, expected: str) -> Iterator[zipfile.ZipFile]:
    with open_binary(path) as file:
        if not (start := file.read(64)).startswith(b"PK"):
            raise InputError(describe_wrong_content(start, expected))
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError):
            raise InputError("is truncated or damaged; save or copy it again") from None


def _read_string(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str:
    with archive.open(member) as file:
        content = io.BytesIO(file.read(_MAX_METADATA_BYTES))
    return str(np.lib.format.read_array(content, allow_pickle=False))
