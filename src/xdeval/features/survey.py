"""Everything that names and headers can tell, before any values are read."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from xdeval.arrays import read_npy_header, require_within_limit
from xdeval.benchmark.ids import join_key
from xdeval.errors import InputError, counted, listing
from xdeval.features.index import FeatureFile, FeatureIndex
from xdeval.features.stored import (
    FeatureError,
    Kind,
    Problem,
    StoredArray,
    StoredStream,
    StoredVideo,
)
from xdeval.files import open_binary

MOST_USUAL_CROPS = 10


@dataclass(frozen=True)
class Survey:
    videos: list[StoredVideo]
    """Each with those of its streams whose headers could be read."""
    problems: list[Problem]


def survey(
    index: FeatureIndex, widths: Mapping[str, int | None], videos: Mapping[str, Sequence[str]]
) -> Survey:
    """`videos` lists the ids that each stream must have. A width of None means its commonest."""
    problems: list[Problem] = []
    by_video: dict[str, list[StoredStream]] = defaultdict(list)
    for stream, width in widths.items():
        reader, found = _HeaderReader(index, stream), []
        for video in videos[stream]:
            try:
                found.append(reader.read(video))
            except FeatureError as error:
                problems += error.problems
        problems += [*_wrong_widths(found, width), *_missing_crops(found)]
        for stored in found:
            by_video[stored.video].append(stored)
    stored_videos = [StoredVideo(video, tuple(streams)) for video, streams in by_video.items()]
    problems += [problem for video in stored_videos for problem in _disagreements(video)]
    return Survey(stored_videos, list(dict.fromkeys(problems)))


class _HeaderReader:
    def __init__(self, index: FeatureIndex, stream: str) -> None:
        self.stream, self.files = stream, index.files(stream)

    def read(self, video: str) -> StoredStream:
        files = sorted(self.files.get(join_key(video), ()), key=lambda file: file.crop)
        problems, arrays = list(self._wrong_names(video, files)), []
        for file in files:
            try:
                arrays.append(self._array(video, file.path))
            except FeatureError as error:
                problems += error.problems
        stored = StoredStream(self.stream, video, tuple(arrays))
        if problems := [*problems, *_unequal_crops(stored)]:
            raise FeatureError(*problems)
        if len(arrays[0].header.shape) == 2:
            return stored
        if self._crop_axis is None or len(arrays) > 1:
            message = (
                f"has shape {arrays[0].header.shape}, and which axis holds the crops is unclear; "
                "save each crop as ID__0.npy, ID__1.npy and so on, of shape (snippets, width)"
            )
            raise FeatureError(stored.problem("wrong-crops", message))
        return replace(stored, crop_axis=self._crop_axis)

    def _wrong_names(self, video: str, files: list[FeatureFile]) -> Iterator[Problem]:
        if not files:
            message = (
                f"has no {self.stream} file; copy it again, or skip the video with `partial=True`"
            )
            yield Problem("missing", self.stream, video, message)
            return
        by_crop: dict[int, FeatureFile] = {}
        for file in files:
            if (first := by_crop.setdefault(file.crop, file)) is not file:
                message = f"is the same video and crop as {first.path}; remove or rename one"
                yield Problem("duplicate", self.stream, video, message, file.path)
        if gaps := [crop for crop in range(files[-1].crop) if crop not in by_crop]:
            yield _lacks_crops(self.stream, video, gaps)

    def _array(self, video: str, path: Path) -> StoredArray:
        def fault(kind: Kind, message: str) -> FeatureError:
            return FeatureError(Problem(kind, self.stream, video, message, path))

        try:
            with open_binary(path) as file:
                header = read_npy_header(file)
                offset, size = file.tell(), os.fstat(file.fileno()).st_size
            require_within_limit(header.size)
        except InputError as error:
            raise fault("unreadable", str(error)) from None
        if size < (needed := offset + header.size * header.dtype.itemsize):
            raise fault("truncated", f"has {size:,} of its {needed:,} bytes; copy it again")
        if len(header.shape) not in (2, 3) or not header.size:
            message = f"has shape {header.shape}; save one or more rows as (snippets, width)"
            raise fault("wrong-width" if header.size else "wrong-length", message)
        return StoredArray(path, header, offset)

    @cached_property
    def _crop_axis(self) -> int | None:
        """Of the first two axes, the one that varies less among videos, or else the short one."""
        shapes = []
        for first, *_ in self.files.values():
            with suppress(FeatureError):
                shapes.append(self._array(first.video, first.path).header.shape)
        sizes = [{shape[axis] for shape in shapes if len(shape) == 3} for axis in (0, 1)]
        ranks = [(len(seen), max(seen) > MOST_USUAL_CROPS) for seen in sizes]
        return None if ranks[0] == ranks[1] else ranks.index(min(ranks))


def commonest(values: Iterable[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def _unequal_crops(stored: StoredStream) -> Iterator[Problem]:
    shapes = Counter(array.header.shape for array in stored.arrays)
    for array in stored.arrays if len(shapes) > 1 else ():
        if (shape := array.header.shape) != (usual := shapes.most_common(1)[0][0]):
            kind: Kind = "wrong-length" if shape[-1] == usual[-1] else "wrong-width"
            message = f"has shape {shape}, and another crop {usual}; copy or extract it again"
            yield stored.problem(kind, message, array.path)


def _wrong_widths(found: list[StoredStream], width: int | None) -> Iterator[Problem]:
    if not found:
        return
    stream, usual = found[0].stream, commonest(stored.width for stored in found)
    if width and all(stored.width != width for stored in found):
        message = (
            f"the files in {found[0].arrays[0].path.parent} are {usual} wide, not {width}, so "
            "they come from another network; use the features that the detector was trained on"
        )
        yield Problem("wrong-width", stream, None, message)
        width = usual
    for stored in found:
        if stored.width != (width or usual):
            message = f"is {stored.width} wide, not {width or usual}; copy or extract it again"
            yield from (stored.problem("wrong-width", message, a.path) for a in stored.arrays)


def _missing_crops(found: list[StoredStream]) -> Iterator[Problem]:
    """Crops are counted by folder, as some sets have more of them for training."""
    folders = defaultdict(list)
    for stored in found:
        folders[os.path.dirname(stored.arrays[0].path)].append(stored)
    for neighbours in folders.values():
        usual = commonest(sorted((stored.crops for stored in neighbours), reverse=True))
        for stored in neighbours:
            if stored.crops < usual and stored.crop_axis is None:
                yield _lacks_crops(stored.stream, stored.video, range(stored.crops, usual))
            elif stored.crops != usual:
                message = (
                    f"has {counted(stored.crops, 'crop')}, and most videos beside it {usual}; "
                    "copy or extract them all the same way"
                )
                yield stored.problem("wrong-crops", message)


def _lacks_crops(stream: str, video: str, crops: Iterable[int]) -> Problem:
    return Problem("missing", stream, video, f"lacks {stream} crop {listing(crops)}; copy it again")


def _disagreements(video: StoredVideo) -> Iterator[Problem]:
    longest = max(video.streams, key=lambda stored: stored.rows)
    widest = max(video.streams, key=lambda stored: stored.crops)
    for stored in video.streams:
        if stored.rows < longest.rows - 1:
            message = (
                f"has {counted(stored.rows, 'row')} of {stored.stream} and {longest.rows:,} of "
                f"{longest.stream}; streams may differ by one row, so extract them on one time grid"
            )
            yield Problem("wrong-length", stored.stream, video.id, message)
        if stored.crops not in (1, widest.crops):
            message = (
                f"has {stored.crops} crops of {stored.stream} and {widest.crops} of "
                f"{widest.stream}; give each stream the same crops, or one"
            )
            yield Problem("wrong-crops", stored.stream, video.id, message)
