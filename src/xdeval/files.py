"""Reading text and writing atomically, with errors that a user can act on."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from xdeval.errors import InputError, OutputError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 2 * 2**30


@contextmanager
def open_binary(path: Path) -> Iterator[BinaryIO]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path") from None
    with file:
        yield file


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8, UTF-16 or UTF-32 text, with any line ending."""
    with open_binary(path) as file:
        encoding = json.detect_encoding(file.read(4))
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(
            f"is over the limit of {MAX_TEXT_BYTES >> 30} GiB for text; save scores as .npz"
        )
    with path.open(encoding=encoding, errors="replace") as text:
        yield text


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write a whole file or nothing: an existing file survives any failure."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".xdeval-{os.urandom(8).hex()}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "it is a folder or a device")
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OutputError(
            f"{path}: cannot be written ({error.strerror or error}); choose another path"
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def require_writable(path: Path) -> None:
    """Refuse an output before a long job, not after it."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise OutputError(f"{path}: cannot be written; choose another path")


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))
