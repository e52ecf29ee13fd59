"""Video-level labels: from a manifest, from class folders, or from the videos' names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath

from xdeval.benchmark.classes import is_class_column, is_normal_word, read_classes
from xdeval.benchmark.ids import (
    codes_of,
    is_named_violent,
    join_key,
    leading_word,
    source_of,
    video_name,
)
from xdeval.errors import InputError, choose, listing, naming
from xdeval.features import FeatureIndex
from xdeval.features.index import video_of_file
from xdeval.features.provenance import video_paths
from xdeval.features.streams import SPLITS
from xdeval.tabular import VIDEO_COLUMN, find_column, find_table

_GROUP_COLUMN = ("group|group_id|groups", "source|source_id|source_video|camera|camera_id|scene")
# These, and numbers, say that a video is violent, and not in which way.
_VERDICT = re.compile(r"[-+.,\d]+(e[-+]?\d+)?|(y|t|yes|true|positive|violent|violence)\W*", re.I)

VideoPaths = Mapping[str, PurePath]
"""For each id, the path of its video, or if that is not known, of its features."""


@dataclass(frozen=True)
class Example:
    id: str
    violent: bool
    kind: str = ""
    """Its class as the labels spell it, or several with commas."""
    group: str = ""
    """Videos of one group are never on both sides of a fold. By default, the id's source."""
    split: str = "train"

    @property
    def classes(self) -> tuple[str, ...]:
        kinds = map(
            str.strip,
            self.kind.split(",") if self.violent and not _VERDICT.fullmatch(self.kind) else (),
        )
        return tuple(kind for kind in kinds if kind)

    @property
    def source(self) -> str:
        """A spreadsheet may spell one group as cam1 and Cam1, or as 7 and 7.0."""
        return re.sub(r"(?<=\d)[.,]0+$", "", self.group.casefold()) or source_of(self.id)


def named_example(video: str) -> Example:
    if codes_of(video):
        return Example(video, is_named_violent(video), ",".join(codes_of(video)))
    # UCF-Crime's names have no codes, but begin with their class.
    return Example(video, "Normal" not in video, leading_word(video))


def places_of(index: FeatureIndex, streams: Iterable[str]) -> dict[str, PurePath]:
    places: dict[str, PurePath] = {}
    for stream in streams:
        for first, *_ in index.files(stream).values():
            places.setdefault(first.video, first.path.absolute().parent / video_of_file(first.path))
    return places | {video: path for video, path in video_paths(index).items() if video in places}


def read_manifest(path: Path, places: VideoPaths, normal: Collection[str] = ()) -> list[Example]:
    with naming(path):
        table = find_table(
            path,
            lambda names: (
                find_column(names, VIDEO_COLUMN) is not None and any(map(is_class_column, names))
            ),
        )
        if table is None:
            raise InputError("needs a header with the columns video and label; add one")
        rows = list(table.rows())

        def column(place: int | None) -> list[str]:
            return ["" if place is None else cells[place] for _, cells in rows]

        names, groups, splits = (
            column(find_column(table.names, patterns))
            for patterns in (VIDEO_COLUMN, _GROUP_COLUMN, ("split|subset",))
        )
        words = {name: column(at) for at, name in enumerate(table.names) if is_class_column(name)}
        classes = read_classes(words, normal)
        examples: dict[str, Example] = {}
        for at, video in enumerate(_match(names, places)):
            with naming(f"line {rows[at][0]}"):
                violent = classes.violent[at]
                if violent is None or not join_key(video):
                    raise InputError(f"{names[at]} needs a name, and a label such as 0 or 1")
                split = choose("split", splits[at].casefold() or "train", SPLITS)
                example = Example(video, violent, classes.kinds[at], groups[at], split)
                if examples.setdefault(join_key(video), example) is not example:
                    raise InputError(f"{names[at]} is listed twice; keep one line")
        _require_agreeing_names(examples.values())
    return sorted(examples.values(), key=lambda example: example.id)


def read_folders(places: VideoPaths, normal: Collection[str] = ()) -> list[Example] | None:
    """From class folders, which may lie in folders for splits. None if there are no two.

    Any other folder on a video's path, such as its camera's, is its group.
    """
    root = os.path.commonpath([path.parent for path in places.values()] or [PurePath()])
    below = {video: path.parent.relative_to(root).parts for video, path in sorted(places.items())}
    named = [[part for part in parts if part.lower() not in SPLITS] for parts in below.values()]
    if len({tuple(parts) for parts in named if parts}) < 2:
        return None
    stated = set(map(join_key, normal))
    level = min(
        (
            at
            for parts in named
            for at, part in enumerate(parts)
            if join_key(part) in stated or (is_normal_word(part) and (len(part) > 1 or part == "0"))
        ),
        default=0,
    )
    with naming(f"the folders in {root}"):
        if loose := [
            video for video, parts in zip(below, named, strict=True) if len(parts) <= level
        ]:
            raise InputError(f"{listing(loose, 3)} lies in no class's folder; move it into one")
        try:
            classes = read_classes({"class": [parts[level] for parts in named]}, normal)
        except InputError as error:
            raise InputError(f"{error}. For a public set's own split, give `benchmark=`") from None
        examples = [
            Example(
                video,
                bool(violent),
                parts[level],
                "/".join(parts[:level] + parts[level + 1 :]),
                next((SPLITS[p.lower()] for p in below[video] if p.lower() in SPLITS), "train"),
            )
            for video, parts, violent in zip(below, named, classes.violent, strict=True)
        ]
        _require_agreeing_names(examples)
    return examples


def _match(names: Sequence[str], places: VideoPaths) -> list[str]:
    """The id that each of a manifest's names stands for. Folders tell namesakes apart."""
    ids = {join_key(video): video for video in places}
    namesakes = defaultdict(list)
    for video, path in places.items():
        namesakes[_keys(str(path))[0]].append((video, _keys(str(path))))
    paths = list(map(_keys, names))
    listed = defaultdict(set)
    for path_keys in paths:
        listed[path_keys[0]].add(path_keys[1:2])

    def match(name: str, keys: tuple[str, ...]) -> str:
        found, needs_folder = namesakes[keys[0]], len(listed[keys[0]] - {()}) > 1
        depths = [sum(takewhile(bool, map(str.__eq__, keys, theirs))) for _, theirs in found]
        best = [video for (video, _), d in zip(found, depths, strict=True) if d == max(depths)]
        if not found or (needs_folder and max(depths) < 2):
            whole = "-".join([*PurePath(name.replace("\\", "/")).parts[-2:-1], video_name(name)])
            own = whole if needs_folder or join_key(whole) in ids else video_name(name)
            return ids.get(join_key(own), own)
        if len(best) > 1:
            raise InputError(f"{name} could be any of {listing(best)}; put its folder in front")
        return best[0]

    return list(map(match, names, paths))


def _keys(path: str) -> tuple[str, ...]:
    """The file's name, and then its folders from the nearest."""
    folders = path.replace("\\", "/").split("/")[:-1]
    return tuple(map(join_key, [video_name(path), *reversed(folders)]))


def _require_agreeing_names(examples: Iterable[Example]) -> None:
    if wrong := [e.id for e in examples if codes_of(e.id) and is_named_violent(e.id) != e.violent]:
        raise InputError(
            f"the label of {listing(wrong, 3)} contradicts the _label_ in its name; correct the "
            "label, or rename the video"
        )
