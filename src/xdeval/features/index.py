"""Find feature files by stream and video id. No file is opened here."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from xdeval.benchmark.ids import join_key, video_name
from xdeval.errors import InputError, listing
from xdeval.features.streams import canonical, stream_of_folder
from xdeval.files import PathLike

Sources = PathLike | Mapping[str, PathLike] | Iterable[PathLike]

_FILE_NAME = re.compile(r"(?P<video>.+?)(?:_i3d)?(?:__(?:(?P<crop>\d\d?)|(?P<vggish>vggish)))?")
_NAMED_FOLDER = re.compile(r"([\w-]+)=(.+)")


@dataclass(frozen=True)
class FeatureFile:
    path: Path
    video: str
    crop: int
    """0 for a file with no crop in its name."""


Files = dict[str, list[FeatureFile]]
"""A stream's files under each video's join key."""


@dataclass(frozen=True)
class FeatureIndex:
    streams: dict[str, Files]

    def videos(self, streams: Iterable[str]) -> list[str]:
        """Every video with a file in any of these streams, by name."""
        names: dict[str, str] = {}
        for stream in streams:
            for key, files in self.files(stream).items():
                names.setdefault(key, files[0].video)
        return sorted(names.values())

    def has(self, stream: str, video: str) -> bool:
        return join_key(video) in self.files(stream)

    def files(self, stream: str) -> Files:
        if canonical(stream) not in self.streams:
            raise InputError(
                f"found no {stream} features, only {listing(self.streams)}; "
                f"name their folder with `features={{'{stream}': DIR}}`"
            )
        return self.streams[canonical(stream)]


def find_features(sources: "Sources | FeatureIndex") -> FeatureIndex:
    """Search folders. A folder given as NAME=DIR, or in a mapping, is the whole of that stream."""
    if isinstance(sources, FeatureIndex):
        return sources
    found: dict[str, Files] = defaultdict(lambda: defaultdict(list))
    named: dict[str, Files] = defaultdict(lambda: defaultdict(list))
    for name, root in dict.fromkeys(_roots(sources)):
        files = list(_files_below(root))
        if not files:
            raise InputError(f"{root}: holds no .npy file; unpack the features, or check the path")
        for stream, file in files:
            (named[name] if name else found[stream])[join_key(file.video)].append(file)
    return FeatureIndex({name: dict(files) for name, files in sorted((found | named).items())})


def absolute_sources(sources: Sources) -> tuple[str, ...]:
    """The same folders as text that means the same from any working folder."""
    return tuple(f"{name}=" * bool(name) + os.path.abspath(root) for name, root in _roots(sources))


def _roots(sources: Sources) -> Iterator[tuple[str | None, Path]]:
    if isinstance(sources, Mapping):
        yield from ((canonical(name), Path(path).expanduser()) for name, path in sources.items())
        return
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        pair = None if os.path.isdir(source) else _NAMED_FOLDER.fullmatch(os.fspath(source))
        yield canonical(pair[1]) if pair else None, Path(pair[2] if pair else source).expanduser()


def _files_below(root: Path) -> Iterator[tuple[str, FeatureFile]]:
    visited = set()
    for text, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(text)) in visited:  # Links can form a loop.
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        folder = Path(text)
        stream = stream_of_folder(Path(os.path.abspath(root)).parts, folder.relative_to(root).parts)
        for name in sorted(names):
            # Archives made on a Mac hold a hidden "._" twin of each file.
            wanted = name.lower().endswith(".npy") and not name.startswith(".")
            if wanted and (parts := _FILE_NAME.fullmatch(name[: -len(".npy")])):
                video, crop = video_name(parts["video"]), int(parts["crop"] or 0)
                yield (
                    "audio" if parts["vggish"] else stream,
                    FeatureFile(folder / name, video, crop),
                )


def _refuse(error: OSError) -> None:
    raise InputError(
        f"{error.filename}: cannot be searched ({error.strerror}); give a folder of .npy features"
    )
