"""Video files: finding them, and reading one as snippets in constant memory."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import av

from xdeval.benchmark.ids import VIDEO_SUFFIXES, join_key, video_name
from xdeval.errors import InputError, counted, listing, naming
from xdeval.features import Progress
from xdeval.files import PathLike
from xdeval.video.decode.decoder import Decoder, open_container
from xdeval.video.decode.snippets import SNIPPET_SECONDS, Cutter, Snippet, Views
from xdeval.video.decode.sound import Sound, SoundTrack

Videos = PathLike | Iterable[PathLike]
StillStretch = tuple[int, int, str]
"""Its first snippet, the one after its last, and "blank" or "frozen"."""


def find_videos(videos: Videos) -> list[Path]:
    """Each path as given, or for a folder, the videos below it by name."""
    found = []
    for path in map(Path, [videos] if isinstance(videos, str | os.PathLike) else videos):
        below = _videos_below(path) if path.is_dir() else [path]
        if not below:
            raise InputError(
                f"{path}: holds no video ({' '.join(VIDEO_SUFFIXES)}); name the files themselves"
            )
        found += below
    if not found:
        raise InputError("no video was given")
    return list({os.path.abspath(path): path for path in found}.values())


def video_ids(videos: Sequence[Path], known: Mapping[Path, str] | None = None) -> dict[Path, str]:
    """Each video's name, or where names collide, with as many folders in front as it takes.

    So Fight/0.avi and NonFight/0.avi are Fight-0 and NonFight-0. Names collide if they differ only
    in case and punctuation. `known` holds the ids that some of the videos already have.
    """
    _require_distinct_within_folders(videos)
    ids = dict(known or {})
    taken = {join_key(name): path for path, name in ids.items()}
    parts = {path: Path(os.path.abspath(path)).parts[1:] for path in videos if path not in ids}
    for depth in range(1, max(map(len, parts.values()), default=0) + 1):
        names = {
            path: "-".join([*each[-depth:-1], video_name(each[-1])])
            for path, each in parts.items()
            if path not in ids
        }
        counts = Counter(map(join_key, names.values()))
        for path, name in names.items():
            if counts[join_key(name)] == 1 and taken.setdefault(join_key(name), path) == path:
                ids[path] = name
    if left := [path for path in videos if path not in ids]:
        raise InputError(f"{listing(left, 2)}: cannot be told from another video; rename it")
    return {path: ids[path] for path in videos}


def _require_distinct_within_folders(videos: Iterable[Path]) -> None:
    seen: dict[tuple[str, str], Path] = {}
    for path in videos:
        key = os.path.abspath(path.parent), join_key(video_name(path.name))
        if (first := seen.setdefault(key, path)) != path:
            raise InputError(f"{first} and {path} name the same video; remove or rename one")


def _videos_below(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("[!.]*")
        if path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()
    )


def progress_within(progress: Progress | None, done: int, videos: int) -> Callable[[float], None]:
    """Turns the share of one video that has been read into the progress of a whole run."""
    return lambda share: progress(int(100 * (done + share)), 100 * videos) if progress else None


@contextmanager
def open_file(path: Path) -> Iterator[Decoder]:
    if not os.path.isfile(path):
        raise InputError("is not a file; check the path")
    try:
        # Without the prefix, FFmpeg would take a name with a colon for an address.
        with open_container(f"file:{path}") as container:
            yield Decoder(container)
    except av.FFmpegError as error:
        raise InputError(
            f"cannot be read as a video ({error.strerror}); check that it plays, or copy it again"
        ) from None


@dataclass
class Recording:
    """Its attributes are complete once all the snippets have been read."""

    path: Path
    notes: list[str] = field(default_factory=list)
    damaged: bool = False
    seconds: float = 0
    still: list[StillStretch] = field(default_factory=list)

    def snippets(
        self, views: Views, *, sound: bool, progress: Callable[[float], None] | None = None
    ) -> Iterator[Snippet]:
        """`progress` is told the share that has been read."""
        # A second reader fetches sound as it is needed, however the tracks are interleaved.
        second = open_file(self.path) if sound else nullcontext()
        with naming(self.path), open_file(self.path) as video, second as audio:
            count = silent = 0
            for snippet in self._cut(video, audio, views):
                count, silent = count + 1, silent + (snippet.sound is None)
                self._note_stillness(snippet)
                yield snippet
                if progress and video.stated_seconds:
                    progress(min(count * SNIPPET_SECONDS / video.stated_seconds, 1))
            self._take_notes(video, audio)
            if audio and audio.audio is None:
                self.notes.append("has no sound track, which is treated as silence")
            elif audio and silent:
                self.notes.append(
                    f"has no sound in {silent:,} of {counted(count, 'snippet')}, "
                    "which is treated as silence"
                )

    def _cut(self, video: Decoder, audio: Decoder | None, views: Views) -> Iterator[Snippet]:
        sounds = audio.read(pictures=False, sound=True) if audio and audio.audio else ()
        feed = (item for item in sounds if isinstance(item, Sound))
        cutter = Cutter(views, SoundTrack(feed), live=False)
        for item in video.read(pictures=True, sound=False, looks_between=cutter.looks_between):
            if not isinstance(item, Sound):
                yield from cutter.add(*item, video.display)
        if not video.pictures:
            raise InputError("has no frame that can be decoded; copy it again")
        self.seconds = video.picture_clock.end
        yield from cutter.finish(self.seconds)

    def _note_stillness(self, snippet: Snippet) -> None:
        if snippet.still:
            goes_on = self.still and self.still[-1][1:] == (snippet.index, snippet.still)
            first = self.still.pop()[0] if goes_on else snippet.index
            self.still.append((first, snippet.index + 1, snippet.still))

    def _take_notes(self, video: Decoder, audio: Decoder | None) -> None:
        bad_packets = video.bad_packets + bool(video.failure) + (audio.bad_packets if audio else 0)
        self.damaged = video.ended_early or bool(bad_packets)
        if video.ended_early:
            self.notes.append(
                f"is cut short: only {self.seconds:.1f} of its {video.stated_seconds:.1f} s "
                "could be read; copy it again"
            )
        elif bad_packets:
            self.notes.append(
                f"is damaged: {counted(bad_packets, 'packet')} could not be decoded in full; "
                "copy it again"
            )
        if self.seconds < SNIPPET_SECONDS:
            self.notes.append("is shorter than one snippet, so its last frame is repeated")
