"""Read the numeric arrays of a MATLAB file of version 5 to 7.

SciPy's reader can crash the interpreter on a damaged file, and takes longer to import than this
takes to read a test set.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import MAX_VALUES, Array, require_within_limit
from xdeval.errors import InputError
from xdeval.files import open_binary

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_NUMERIC_CLASSES, _COMPLEX = range(6, 16), 0x800


def load_mat(path: Path) -> Any:
    """Its one numeric variable, or all of them by name."""
    require_within_limit(path.stat().st_size / 8)
    with open_binary(path) as file:
        content = memoryview(file.read())
    order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(bytes(content[124:_HEADER_BYTES]))
    if order is None:
        raise InputError("is not a MATLAB file of version 5 to 7; save it with -v7")
    try:
        variables = dict(_variables(content[_HEADER_BYTES:], order))
    except InputError:
        raise
    except (ValueError, KeyError, struct.error, zlib.error):
        raise InputError("is truncated or damaged; save or copy it again") from None
    if not variables:
        raise InputError("holds no real array; save the scores as a matrix, not in a cell")
    return variables if len(variables) > 1 else next(iter(variables.values()))


def _variables(content: memoryview, order: str) -> Iterator[tuple[str, Array]]:
    room = 8 * MAX_VALUES
    for kind, body in _elements(content, order):
        if kind == _COMPRESSED:
            size = struct.unpack(f"{order}II", zlib.decompressobj().decompress(body, 8))[1]
            room -= size
            require_within_limit(MAX_VALUES - room / 8)
            stream = zlib.decompressobj()
            unpacked = stream.decompress(body, size + 16)
            if not stream.eof:  # Its checksum is tested at its end.
                raise ValueError
            ((kind, body),) = _elements(memoryview(unpacked), order)
        if kind == _MATRIX and body:
            (_, flags), *parts = _elements(body, order)
            (flag,) = struct.unpack_from(f"{order}I", flags)
            if flag & 0xFF in _NUMERIC_CLASSES and not flag & _COMPLEX:
                (_, shape), (_, name), (stored_as, numbers) = parts
                values = np.frombuffer(numbers, order + _TYPES[stored_as])
                sizes = np.frombuffer(shape, f"{order}u4")
                yield bytes(name).decode("latin-1"), values.reshape(sizes, order="F")


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Each is a type and a length, then its bytes, padded to a multiple of eight."""
    at = 0
    while at < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        if kind >> 16:  # A short one keeps its length beside its type, and its bytes after those.
            kind, size, start, following = kind & 0xFFFF, kind >> 16, at + 4, at + 8
        else:
            start, following = at + 8, at + 8 + size + (-size % 8) * (kind != _COMPRESSED)
        if start + size > len(content):
            raise ValueError
        yield kind, content[start : start + size]
        at = following
