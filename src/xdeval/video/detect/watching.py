"""Watch a file, a device or an address, and report events as they happen."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

from xdeval.errors import InputError
from xdeval.files import PathLike
from xdeval.metrics.alarms import AlarmRule
from xdeval.video.decode.cameras import Connection, LiveSource, Notice
from xdeval.video.decode.files import Recording
from xdeval.video.decode.snippets import Snippet, Views
from xdeval.video.detect.detector import VideoDetector
from xdeval.video.detect.monitor import Watcher

QUEUE_SNIPPETS = 16

Item = Snippet | Notice


def watch(
    source: PathLike,
    detector: VideoDetector,
    rule: AlarmRule | None = None,
    *,
    connection: Connection | None = None,
) -> Generator[Notice, None, None]:
    """Any open event is ended when the source is, also by an error or by Ctrl-C."""
    address, connection = os.fspath(source), connection or Connection()
    if not (os.path.exists(address) or "://" in address or connection.input_format):
        raise InputError(
            "the source is no file or device; check the path, or give an address as rtsp://HOST"
        )
    watcher = Watcher(detector, rule)
    views, sound = watcher.extractor.views, watcher.extractor.listens
    if os.path.isfile(address) and not connection.input_format:
        items = _from_file(Recording(Path(address)), views, sound)
    else:
        items = _from_thread(LiveSource(address, connection, views, sound=sound))
    try:
        with closing(items):
            for item in items:
                if isinstance(item, Snippet):
                    yield from watcher.push(item)
                else:
                    yield from watcher.close_event("gap") if item["type"] == "disconnected" else ()
                    yield item
    except (InputError, KeyboardInterrupt):
        yield from watcher.stop("stopped")
        raise
    yield from watcher.stop("finished")


def _from_file(recording: Recording, views: Views, sound: bool) -> Generator[Item, None, None]:
    yield from recording.snippets(views, sound=sound)
    for note in recording.notes if recording.damaged else ():
        yield {"type": "damaged", "message": f"{recording.path}: {note}"}


def _from_thread(source: LiveSource) -> Generator[Item, None, None]:
    backlog = Backlog()

    def read() -> None:
        try:
            with closing(source.read(backlog.closed)) as items:
                for item in items:
                    backlog.put(item, wait=source.is_recording)
            backlog.end()
        except Exception as error:
            backlog.end(error)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        yield from backlog
    finally:
        backlog.end()
        reader.join(1)  # It may be waiting on a stalled source, which its timeout will end.


class Backlog:
    """A bounded queue that drops its oldest snippets.

    The model takes all that wait at once. Taking one at a time, a slow model would see a gap
    before every snippet, never finish its warm-up, and so never raise an alarm.
    """

    def __init__(self) -> None:
        self.closed = threading.Event()
        self._changed = threading.Condition()
        self._items: deque[Item] = deque()
        self._dropped = 0
        self._error: Exception | None = None

    def put(self, item: Item, *, wait: bool) -> None:
        with self._changed:
            if wait:
                self._changed.wait_for(lambda: self.closed.is_set() or not self._full())
            if isinstance(item, Snippet) and self._full():
                del self._items[self._snippet_places()[0]]
                self._dropped += 1
            self._items.append(item)
            self._changed.notify_all()

    def end(self, error: Exception | None = None) -> None:
        with self._changed:
            self._error = error
            self.closed.set()
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self.closed.is_set())
                taken, dropped = self._items, self._dropped
                self._items, self._dropped = deque(), 0
                self._changed.notify_all()
            if not taken:
                break
            if dropped:
                remedy = "the model is behind; use `crops=1`, `precision='bfloat16'` or a GPU"
                yield {"type": "dropped", "snippets": dropped, "message": remedy}
            while taken:
                yield taken.popleft()
        if self._error:
            raise self._error

    def _full(self) -> bool:
        return len(self._snippet_places()) >= QUEUE_SNIPPETS

    def _snippet_places(self) -> list[int]:
        return [at for at, item in enumerate(self._items) if isinstance(item, Snippet)]
