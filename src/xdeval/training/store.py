"""Training rows, packed once into a memory-mapped file for each stream."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from xdeval.arrays import Array, Integers
from xdeval.assets import cache_folder
from xdeval.errors import OutputError
from xdeval.features import Progress
from xdeval.features.stored import StoredStream, StoredVideo

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Store:
    """A sample is one crop of one video. A stream without crops serves all of them."""

    rows: list[Array]
    """For each stream, (rows, width)."""
    starts: Integers
    """(streams, samples): where each sample's rows start."""
    lengths: Integers
    video_of: Integers

    def row_numbers(self, samples: Integers, length: int) -> Integers:
        """(streams, samples, length). A short sample repeats its last row."""
        steps = np.minimum(np.arange(length), self.lengths[samples, None] - 1)
        numbers: Integers = self.starts[:, samples, None] + steps
        return numbers


def open_store(
    videos: Sequence[StoredVideo],
    max_snippets: int,
    folder: str | None = None,
    progress: Progress | None = None,
) -> Store:
    """Only the rows that training reads are packed: at most `max_snippets` a video."""
    full = np.array([min(stream.rows for stream in video.streams) for video in videos])
    kept = np.minimum(full, max_snippets)
    video_of = np.repeat(np.arange(len(videos)), [video.crops for video in videos])
    crop_of = np.arange(len(video_of)) - np.searchsorted(video_of, video_of)
    rows, starts = [], []
    for streams in zip(*(video.streams for video in videos), strict=True):
        crops = np.array([stream.crops for stream in streams])
        firsts = np.cumsum(crops * kept) - crops * kept
        starts.append(firsts[video_of] + crop_of % crops[video_of] * kept[video_of])
        path = Path(folder or cache_folder() / "stores") / _name(streams, full, max_snippets)
        shape = (int((crops * kept).sum()), streams[0].width)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f"{path.name.partition('.')[0]}-lock")):
                if not path.exists() or path.stat().st_size != 4 * shape[0] * shape[1]:
                    _pack(path, streams, full, kept, 4 * shape[0] * shape[1], progress)
                rows.append(np.asarray(np.memmap(path, np.float32, "r", shape=shape)))
        except OSError as error:
            raise OutputError(
                f"cannot pack features into {path.parent} ({error.strerror}); choose `store=DIR`"
            ) from None
    return Store(rows, np.array(starts), kept[video_of], video_of)


def fingerprint(streams: Sequence[StoredStream]) -> str:
    """Changes when any of the files does."""
    stats = [array.path.stat() for stream in streams for array in stream.arrays]
    return _digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])


def _name(streams: Sequence[StoredStream], full: Integers, max_snippets: int) -> str:
    """WHAT.WHEN.f32, so that a store can find the older ones that it replaces."""
    paths = [str(array.path.absolute()) for stream in streams for array in stream.arrays]
    cut = [stream.rows - rows for stream, rows in zip(streams, full.tolist(), strict=True)]
    return f"v{FORMAT_VERSION}-{_digest([paths, cut, max_snippets])}.{fingerprint(streams)}.f32"


def _pack(
    path: Path,
    streams: Sequence[StoredStream],
    full: Integers,
    kept: Integers,
    size: int,
    progress: Progress | None,
) -> None:
    for stale in path.parent.glob(f"{path.name.partition('.')[0]}.*"):
        stale.unlink()
    if shutil.disk_usage(path.parent).free < size:
        raise OSError(0, f"it needs {size / 1e9:.1f} GB of free space")
    draft = path.with_suffix(".part")
    try:
        with draft.open("wb") as file:
            for done, (stream, rows, count) in enumerate(zip(streams, full, kept, strict=True), 1):
                steps = np.linspace(0, rows - 1, count, dtype=int)
                file.write(stream.load().take(steps, axis=1).data)
                if progress:
                    progress(done, len(streams))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
