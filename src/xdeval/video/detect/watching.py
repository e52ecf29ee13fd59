"""Watch files, devices and addresses with one model, and report events as they happen."""

import math
import os
import re
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from xdeval.benchmark.ids import video_name
from xdeval.errors import InputError, first_repeat, listing
from xdeval.files import PathLike
from xdeval.metrics.alarms import AlarmRule
from xdeval.video.decode.cameras import Connection, LiveSource, Notice, public_name, utc_text
from xdeval.video.decode.files import Recording
from xdeval.video.decode.snippets import Snippet
from xdeval.video.detect.detector import VideoDetector
from xdeval.video.detect.evidence import MOST_MEGABYTES, EvidenceFolder
from xdeval.video.detect.monitor import Watcher, require_camera_name

QUEUE_SNIPPETS = 16
# How often a watch with nothing to do looks whether it has been told to stop.
STOP_POLL_SECONDS = 0.1
BEHIND = (
    "the model is behind; watch fewer cameras, or use `crops=1`, a GPU, or "
    "`precision='bfloat16'` on hardware that has it"
)

Item = Snippet | Notice
Cameras = PathLike | Sequence[PathLike] | Mapping[str, PathLike]


def watch(
    source: Cameras,
    detector: VideoDetector,
    rule: AlarmRule | None = None,
    *,
    connection: Connection | Mapping[str, Connection] | None = None,
    evidence: PathLike | None = None,
    evidence_megabytes: float = MOST_MEGABYTES,
    stop: threading.Event | None = None,
) -> Generator[Notice, None, None]:
    """`source` is one, or several by their cameras' names, as `connection` may then be too.

    An open event is ended when its source is, also by an error, by Ctrl-C or by setting `stop`.
    A source that fails does not stop the others, and its error is raised once they have ended.
    """
    sources = named_sources(source)
    connections = check_sources(sources, connection)
    folder = EvidenceFolder(evidence, evidence_megabytes) if evidence else None
    changed, stop = threading.Condition(), stop or threading.Event()
    feeds = [
        Feed(Watcher(detector, rule, name, folder), address, connections[name], changed)
        for name, address in sources.items()
    ]
    try:
        for feed in feeds:
            feed.start(alone=len(feeds) == 1)
        with closing(_notices(feeds, detector, changed, stop)) as notices:
            yield from map(_stamped, notices)
    except (Exception, KeyboardInterrupt):
        yield from (_stamped(n) for feed in feeds for n in feed.watcher.stop("stopped"))
        raise
    finally:
        for feed in feeds:
            feed.close()
        deadline = time.monotonic() + 1  # A reader may be waiting on a stalled source.
        for feed in feeds:
            feed.join(max(deadline - time.monotonic(), 0))
    if errors := [feed.error for feed in feeds if feed.error]:
        raise errors[0] if len(errors) == 1 else InputError("\n".join(map(str, errors)))


def named_sources(source: Cameras) -> dict[str, str]:
    """A source with no name is called after its file or its host."""
    if isinstance(source, Mapping):
        pairs = [(require_camera_name(name), os.fspath(each)) for name, each in source.items()]
    else:
        several = [source] if isinstance(source, str | os.PathLike) else source
        addresses = [os.fspath(each) for each in several]
        pairs = [(camera_name(address), address) for address in addresses]
    if not pairs:
        raise InputError("no source was given")
    if repeated := first_repeat(name.casefold() for name, _ in pairs):
        raise InputError(f"two sources are called {repeated}; give each a name of its own")
    return dict(pairs)


def camera_name(address: str) -> str:
    shown = public_name(address)
    name = shown.partition("://")[2] if "://" in shown else video_name(shown)
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:100] or "camera"


class Feed:
    """A source that a thread of its own reads into a queue, which drops its oldest snippets.

    The model takes all that wait at once. Taking one at a time, a slow model would see a gap
    before every snippet, never finish its warm-up, and so never raise an alarm.
    """

    def __init__(
        self, watcher: Watcher, address: str, connection: Connection, changed: threading.Condition
    ) -> None:
        self.watcher, self._address, self._connection = watcher, address, connection
        self._changed, self._closed = changed, threading.Event()
        self._waiting: deque[Item] = deque()
        self._taken: deque[Item] = deque()
        self._dropped = 0
        self._thread: threading.Thread | None = None
        self.error: Exception | None = None

    def start(self, *, alone: bool) -> None:
        self._thread = threading.Thread(target=self._read, args=(alone,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def join(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    @property
    def has_news(self) -> bool:
        return bool(self._taken or self._waiting or self._closed.is_set())

    def take(self, most: int) -> Sequence[Item | None]:
        """The next items, if there are any yet. None stands for the end of the source."""
        with self._changed:
            if not self._taken:
                self._taken, self._waiting = self._waiting, deque()
                if self._dropped:
                    self._taken.appendleft(
                        {"type": "dropped", "snippets": self._dropped, "message": BEHIND}
                    )
                self._dropped = 0
                self._changed.notify_all()
            items = [self._taken.popleft() for _ in range(min(most, len(self._taken)))]
            return [None] if self._closed.is_set() and not items else items

    def _read(self, alone: bool) -> None:
        try:
            with closing(self._items(alone)) as items:
                for item, may_wait in items:
                    if self._closed.is_set():
                        break
                    self._put(item if isinstance(item, Snippet) else _stamped(item), may_wait)
        except Exception as error:
            self.error = error
        self.close()

    def _items(self, alone: bool) -> Generator[tuple[Item, bool], None, None]:
        """Each with whether the source can be kept waiting, as a camera cannot."""
        views, sound = self.watcher.views, self.watcher.listens
        connection = self._connection
        if os.path.isfile(self._address) and not (connection.input_format or connection.options):
            recording = Recording(Path(self._address))
            yield from ((snippet, True) for snippet in recording.snippets(views, sound=sound))
            for note in recording.notes if recording.damaged else ():
                yield {"type": "damaged", "message": f"{recording.path}: {note}"}, True
            return
        # Alone, a mistyped address should fail at once. Among others, a camera is waited for.
        patient = not alone or connection.reconnects is not None
        source = LiveSource(self._address, connection, views, sound=sound, patient=patient)
        with closing(source.read(self._closed)) as items:
            yield from ((item, source.is_recording) for item in items)

    def _put(self, item: Item, may_wait: bool) -> None:
        with self._changed:
            if may_wait:
                self._changed.wait_for(lambda: self._closed.is_set() or not self._is_full())
            if isinstance(item, Snippet) and self._is_full():
                del self._waiting[self._snippet_places()[0]]
                self._dropped += 1
            self._waiting.append(item)
            self._changed.notify_all()

    def _is_full(self) -> bool:
        return len(self._snippet_places()) >= QUEUE_SNIPPETS

    def _snippet_places(self) -> list[int]:
        return [at for at, item in enumerate(self._waiting) if isinstance(item, Snippet)]


def _notices(
    feeds: Sequence[Feed],
    detector: VideoDetector,
    changed: threading.Condition,
    stop: threading.Event,
) -> Generator[Notice, None, None]:
    """In rounds of an equal share from each source that has news, so that none holds up another."""
    live = list(feeds)
    with detector.extractor.workers() as (pool, count):
        while live and not stop.is_set():
            with changed:
                changed.wait_for(lambda: any(feed.has_news for feed in live), STOP_POLL_SECONDS)
                share = math.ceil(count / len(live))
                items = [(feed, item) for feed in live for item in feed.take(share)]
            snippets = [[item] for _, item in items if isinstance(item, Snippet)]
            rows = pool.map(detector.extractor, snippets)
            for feed, item in items:
                if isinstance(item, Snippet):
                    yield from feed.watcher.push(item, next(rows))
                elif item is not None:
                    yield from _passed_on(feed.watcher, item)
                else:
                    live.remove(feed)
                    yield from feed.watcher.stop("stopped" if feed.error else "finished")
                    if feed.error and len(feeds) > 1:
                        yield feed.watcher.notice("failed", message=str(feed.error))
    for feed in live:
        yield from feed.watcher.stop("stopped")


def _passed_on(watcher: Watcher, notice: Notice) -> Iterator[Notice]:
    if notice["type"] == "disconnected":
        yield from watcher.close_event("gap")
    yield watcher.notice(notice["type"]) | notice


def check_sources(
    sources: Mapping[str, str], given: Connection | Mapping[str, Connection] | None
) -> dict[str, Connection]:
    """Refuses a source that is nowhere, and returns each one's connection."""
    by_name = given if isinstance(given, Mapping) else dict.fromkeys(sources, given or Connection())
    if unknown := [name for name in by_name if name not in sources]:
        raise InputError(f"no source is called {unknown[0]}; they are {listing(sources)}")
    connections = {name: by_name.get(name, Connection()) for name in sources}
    for name, address in sources.items():
        elsewhere = "://" in address or address.startswith("/dev/video")
        if not (elsewhere or os.path.exists(address) or connections[name].input_format):
            raise InputError(
                f"{'the source' if len(sources) == 1 else name} is no file or device; check the "
                "path, or give an address as rtsp://HOST"
            )
    return connections


def _stamped(notice: Notice) -> Notice:
    return notice if "reported_at" in notice else notice | {"reported_at": utc_text(time.time())}
