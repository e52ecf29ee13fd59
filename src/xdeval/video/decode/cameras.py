"""A device or an address as snippets, through stalls and lost connections."""

import math
import os
import re
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer

from xdeval.errors import InputError
from xdeval.video.decode.decoder import Decoder, open_container
from xdeval.video.decode.snippets import SNIPPET_SECONDS, Cutter, Snippet, Views
from xdeval.video.decode.sound import Sound, SoundTrack

PROBE_SECONDS = 2
# A recording that is cut short would otherwise be fetched for ever.
RECORDING_RECONNECTS = 3
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 10

Notice = dict[str, Any]
"""One line of `xdeval stream`. Its "type" says what it reports."""


def public_name(source: str) -> str:
    """An address without anything that may be secret. Cameras put passwords in paths, too."""
    scheme, separator, rest = source.partition("://")
    if not separator:
        return source if os.path.exists(source) or not re.search("[@?]", source) else "the source"
    authority = re.split("[/?#]", rest, maxsplit=1)[0]
    if "@" in rest[len(authority) :]:  # Where the password ends cannot be told.
        return f"{scheme}://..."
    host = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?", authority.rpartition("@")[2])
    return f"{scheme}://{host[0] if host else '...'}"


@dataclass(frozen=True)
class Connection:
    input_format: str | None = None
    """FFmpeg's name for a kind of device, such as avfoundation. /dev/video* needs none."""
    timeout_seconds: float = 10
    reconnects: int | None = None
    """How many attempts in a row may fail before giving up. A camera has no limit by default."""

    def __post_init__(self) -> None:
        if not 0 < self.timeout_seconds < math.inf or (self.reconnects or 0) < 0:
            raise InputError("`timeout_seconds=` must be above 0, and `reconnects=` 0 or more")
        if self.input_format and self.input_format not in av.formats_available:
            raise InputError(f"FFmpeg has no input format {self.input_format!r} here")


class _LostError(Exception):
    pass


class LiveSource:
    """Times count from the first connection. A source that states its length is a recording:
    it ends at its end, and after a lost connection it goes on from where it was."""

    def __init__(self, address: str, connection: Connection, views: Views, *, sound: bool) -> None:
        self._address, self._connection = address, connection
        self._views, self._sound = views, sound
        self.name = public_name(address)
        self.is_recording = True
        self._started: float | None = None
        self._next_index = 0

    def read(self, stopped: threading.Event) -> Generator[Snippet | Notice, None, None]:
        failures, pause = 0, FIRST_PAUSE_SECONDS
        while not stopped.is_set():
            before = self._next_index
            try:
                yield from self._session(stopped)
                return
            except (av.FFmpegError, _LostError) as error:
                reason = self._reason(error)
            except InputError as error:
                if self._started is None:
                    raise InputError(f"{self.name}: {error}") from None
                reason = str(error)
            if self._started is None:
                raise InputError(f"{self.name}: cannot be opened ({reason}); check the address")
            if self._next_index > before:
                failures, pause = 0, FIRST_PAUSE_SECONDS
            yield {"type": "disconnected", "source": self.name, "reason": reason}
            most = self._connection.reconnects
            if failures == (RECORDING_RECONNECTS if most is None and self.is_recording else most):
                raise InputError(f"{self.name}: was lost ({reason}); check it, or `reconnects=`")
            stopped.wait(pause)
            failures, pause = failures + 1, min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _session(self, stopped: threading.Event) -> Iterator[Snippet | Notice]:
        with self._open() as container:
            decoder = Decoder(container, live=True, offset=self._offset())
            self.is_recording &= decoder.within_stated_length
            self._started = self._started or time.monotonic()
            yield {"type": "connected", "source": self.name}
            for snippet in self._snippets(decoder, stopped):
                if snippet.index >= self._next_index:
                    self._next_index = snippet.index + 1
                    yield snippet

    def _open(self) -> InputContainer:
        is_camera = self._address.startswith("/dev/video")
        timeout = self._connection.timeout_seconds
        return open_container(
            self._address,
            format=self._connection.input_format or ("v4l2" if is_camera else None),
            options={"analyzeduration": f"{PROBE_SECONDS}000000", "rtsp_flags": "prefer_tcp"},
            timeout=(timeout + PROBE_SECONDS, timeout),
        )

    def _offset(self) -> float:
        if self._started is None or self.is_recording:
            return 0
        elapsed = math.ceil((time.monotonic() - self._started) / SNIPPET_SECONDS)
        return max(elapsed, self._next_index + 1) * SNIPPET_SECONDS

    def _snippets(self, decoder: Decoder, stopped: threading.Event) -> Iterator[Snippet]:
        listening = self._sound and decoder.audio is not None
        cutter = Cutter(self._views, SoundTrack(None if listening else iter(())), live=True)
        timeout = self._connection.timeout_seconds
        for item in decoder.read(pictures=True, sound=listening, timeout_seconds=timeout):
            if stopped.is_set():
                return
            self.is_recording &= decoder.within_stated_length
            if isinstance(item, Sound):
                cutter.track.add(item)
                yield from cutter.ready()
            else:
                yield from cutter.add(*item, decoder.display)
        # A recording that was lost gives its last snippets again, with their sound.
        whole = self.is_recording and not decoder.ended_early
        if whole or not self.is_recording:
            yield from cutter.finish(decoder.picture_clock.end)
        if not whole:
            raise decoder.failure or _LostError("it ended")

    def _reason(self, error: Exception) -> str:
        # FFmpeg's own message repeats the address.
        if isinstance(error, av.ExitError | av.TimeoutError):
            return f"no picture for {self._connection.timeout_seconds:g} s"
        return str(error.strerror if isinstance(error, av.FFmpegError) else error)
