"""A picture and a short clip of each event, in bounded memory and disk space."""

import io
import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from xdeval.arrays import Array
from xdeval.errors import InputError
from xdeval.files import PathLike, atomic_write, require_writable
from xdeval.timebase import SNIPPET_FRAMES, XD_FPS
from xdeval.video.decode.files import Recording
from xdeval.video.decode.pictures import thumbnails
from xdeval.video.decode.snippets import Snippet, seconds_at
from xdeval.video.detect.events import VideoEvent

SIDE, FRAME_STEP = 360, 2
EVIDENCE_VIEWS = {(frame, SIDE) for frame in range(0, SNIPPET_FRAMES, FRAME_STEP)}
# A clip starts 4 s before its event, and lasts 16 s at most.
SNIPPETS_BEFORE, MOST_SNIPPETS = 6, 24
THUMBNAIL_SIDE = 32
# Only files with these endings are ever deleted.
ENDINGS = {"picture": ".event.jpg", "clip": ".event.mp4"}
MOST_MEGABYTES = 1000


@dataclass(frozen=True)
class EvidenceFolder:
    path: PathLike
    megabytes: float = MOST_MEGABYTES
    """Beyond this, the oldest evidence is deleted."""

    def __post_init__(self) -> None:
        if not 0 < self.megabytes < math.inf:
            raise InputError(f"`evidence_megabytes=` must be above 0, not {self.megabytes:g}")
        require_writable(self.file("event", "clip"))

    def file(self, event_id: str, form: str) -> Path:
        return Path(self.path, event_id + ENDINGS[form])

    def save(self, event_id: str, form: str, content: bytes) -> None:
        self._make_room(len(content), spared=event_id)
        with atomic_write(self.file(event_id, form)) as file:
            file.write(content)

    def _make_room(self, wanted_bytes: int, spared: str) -> None:
        files, own = [], {self.file(spared, form) for form in ENDINGS}
        for path in (p for ending in ENDINGS.values() for p in Path(self.path).glob(f"*{ending}")):
            with suppress(OSError):  # Another program may be collecting them.
                state = path.stat()
                files.append((state.st_mtime_ns, state.st_size, path))
        excess = wanted_bytes + sum(size for _, size, _ in files) - self.megabytes * 1e6
        for _, size, path in sorted(files):
            if excess > 0 and path not in own:
                with suppress(OSError):
                    path.unlink()
                    excess -= size


class EvidenceRecorder:
    """Of one video or camera. It keeps the last few snippets, and encodes a clip as it goes."""

    def __init__(self, folder: EvidenceFolder) -> None:
        self._folder = folder
        self._before: deque[list[Array]] = deque(maxlen=SNIPPETS_BEFORE)
        self._event_id: str | None = None
        self._clip: Clip | None = None
        self._peak: Array | None = None
        self._background: Array = np.zeros(())

    def follow(self, snippet: Snippet, open_event: VideoEvent | None) -> None:
        pictures = [snippet.pictures[frame][side] for frame, side in sorted(EVIDENCE_VIEWS)]
        if open_event and open_event.id != self._event_id:
            self._drop_clip()
            self._event_id, self._clip = open_event.id, Clip(pictures[0].shape)
            for earlier in self._before:
                self._clip.add(earlier)
            lead_up = self._before[-1] if self._before else pictures
            self._background = np.median(thumbnails(lead_up, THUMBNAIL_SIDE), axis=0)
        if open_event and open_event.peak_seconds == seconds_at(snippet.index):
            # An event may fill only part of a snippet, so any fixed frame could miss it.
            changes = abs(thumbnails(pictures, THUMBNAIL_SIDE) - self._background)
            self._peak = pictures[changes.mean(axis=(1, 2, 3)).argmax()]
        if self._clip and open_event:
            self._clip.add(pictures)
        self._before.append(pictures)

    def save(self, event: VideoEvent, *, ended: bool) -> dict[str, str]:
        """The picture of the peak so far, and at the end the clip. Returns their paths."""
        contents = {}
        if self._peak is not None:
            Image.fromarray(self._peak).save(picture := io.BytesIO(), "JPEG", quality=90)
            contents["picture"] = picture.getvalue()
        if ended and self._clip:
            clip, self._clip = self._clip, None
            contents["clip"] = clip.finish()
        for form, content in contents.items():
            self._folder.save(event.id, form, content)
        return {form: str(self._folder.file(event.id, form)) for form in contents}

    def forget(self) -> None:
        """What came before a gap does not lead up to what follows it."""
        self._before.clear()
        self._drop_clip()

    def _drop_clip(self) -> None:
        """That of an event which proved too short. Only closing it frees its encoder."""
        if self._clip:
            self._clip.finish()
        self._clip = None


class Clip:
    """H.264 in MP4, in memory. Snippets beyond the most are left out."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._bytes, self._snippets = io.BytesIO(), 0
        self._container = av.open(self._bytes, "w", "mp4")
        options = {"preset": "veryfast", "tune": "zerolatency", "threads": "1"}
        self._stream = self._container.add_stream("libx264", XD_FPS // FRAME_STEP, options)
        self._stream.codec_context.height, self._stream.codec_context.width = shape[:2]

    def add(self, pictures: Sequence[Array]) -> None:
        self._snippets += 1
        for picture in pictures if self._snippets <= MOST_SNIPPETS else ():
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            self._container.mux(self._stream.encode(frame))

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._bytes.getvalue()


def save_evidence(folder: EvidenceFolder, video: Path, events: Sequence[VideoEvent]) -> None:
    """Of the events that were found in a file, which is read again up to the last of them."""
    recorder, waiting = EvidenceRecorder(folder), deque(events)
    for snippet in Recording(video).snippets(EVIDENCE_VIEWS, sound=False) if events else ():
        event = waiting[0]
        recorder.follow(
            snippet, event if seconds_at(snippet.index) >= event.start_seconds else None
        )
        if seconds_at(snippet.index + 1) >= event.end_seconds:
            recorder.save(waiting.popleft(), ended=True)
        if not waiting:
            break
