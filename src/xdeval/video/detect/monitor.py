"""Events as they happen, from snippets, or from frames and sound that are pushed in."""

import math
import re
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime

import numpy as np
from av import VideoFrame
from numpy.typing import ArrayLike

from xdeval.arrays import as_numbers
from xdeval.detectors.live import LiveScorer
from xdeval.errors import InputError, OutputError, naming
from xdeval.files import PathLike
from xdeval.metrics.alarms import AlarmRule
from xdeval.timebase import XD_FPS
from xdeval.video.decode.cameras import Notice, utc_text
from xdeval.video.decode.pictures import Display
from xdeval.video.decode.snippets import Cutter, Snippet, WallClock, seconds_at
from xdeval.video.decode.sound import SAMPLE_RATE, Sound, SoundTrack, to_mono
from xdeval.video.detect.detector import VideoDetector
from xdeval.video.detect.events import LEAST_STILL_SNIPPETS, VideoEvent, id_in_file
from xdeval.video.detect.evidence import (
    EVIDENCE_VIEWS,
    MOST_MEGABYTES,
    EvidenceFolder,
    EvidenceRecorder,
)
from xdeval.video.extract.extractor import Rows


class Watcher:
    """Turns one camera's snippets into notices. After any that are missing, it starts afresh."""

    def __init__(
        self,
        detector: VideoDetector,
        rule: AlarmRule | None,
        camera: str,
        evidence: EvidenceFolder | None,
    ) -> None:
        if detector.mode != "online":
            raise InputError("a stream has no future to look at; use `mode='online'`")
        self.camera = camera
        self._scorer = LiveScorer(detector.detector, window=detector.window)
        self._tracker, self._ignored = detector.tracker(rule, self._name), detector.ignored_stills
        self._recorder = EvidenceRecorder(evidence) if evidence else None
        self.views = {*detector.extractor.views, *(EVIDENCE_VIEWS if evidence else ())}
        self.listens = detector.extractor.listens
        self._clock: WallClock | None = None
        self._start_utc: str | None = None
        self._next: int | None = None
        self._run = self._still_run = 0
        self._still: str | None = None
        self._silent = False

    def push(self, snippet: Snippet, rows: Rows) -> list[Notice]:
        notices, seconds = [], seconds_at(snippet.index)
        if self._next not in (None, snippet.index):
            notices += self.stop("gap")
            notices.append(
                self.notice("gap", start_seconds=seconds_at(self._next), end_seconds=seconds)
            )
        self._next, self._clock, self._run = snippet.index + 1, snippet.clock, self._run + 1
        notices += self._about_the_source(snippet)
        score = self._scorer.push(**{stream: values[:, 0] for stream, values in rows.items()})
        classes, warm_up = self._scorer.class_scores, self._run <= self._scorer.warm_up
        by_class = {"class_scores": classes} if classes else {}
        notices.append(
            self.notice("score", seconds=seconds, score=score, warm_up=warm_up, **by_class)
        )
        changes = self._tracker.push(
            snippet.index, score, classes, warm_up=warm_up, still=snippet.still
        )
        if self._recorder:
            self._recorder.follow(snippet, self._tracker.open_event)
        return notices + self._about_events(changes, "quiet")

    def stop(self, reason: str) -> list[Notice]:
        """End any open event, and forget the past."""
        self._scorer.reset()
        self._run = 0
        notices = self.close_event(reason)
        if self._recorder:
            self._recorder.forget()
        return notices

    def close_event(self, reason: str) -> list[Notice]:
        return self._about_events(self._tracker.close(), reason)

    def notice(self, kind: str, /, **fields: object) -> Notice:
        return {"type": kind, "camera": self.camera, **fields}

    def _about_the_source(self, snippet: Snippet) -> list[Notice]:
        notices, seconds = [], seconds_at(snippet.index)
        silent = self.listens and snippet.sound is None
        if silent and not self._silent:
            message = "the source has no sound here, which is treated as silence"
            notices.append(self.notice("note", seconds=seconds, message=message))
        still = snippet.still if snippet.still in self._ignored else None
        if self._still and not still and self._still_run >= LEAST_STILL_SNIPPETS:
            notices.append(self.notice("moving", seconds=seconds))
        self._still_run = self._still_run + 1 if still else 0
        if self._still_run == LEAST_STILL_SNIPPETS:
            since = seconds_at(snippet.index + 1 - LEAST_STILL_SNIPPETS)
            notices.append(self.notice("still", seconds=since, reason=still))
        self._silent, self._still = silent, still
        return notices

    def _about_events(self, changes: Iterable[tuple[str, VideoEvent]], reason: str) -> list[Notice]:
        notices = []
        for change, event in changes:
            notice = self.notice(change, id=event.id, kind=event.kind, start_utc=self._start_utc)
            if change == "end":
                notice |= {
                    "end_utc": self._utc(event.end_seconds),
                    **asdict(event),
                    "reason": reason,
                }
            else:
                notice |= {"start_seconds": event.start_seconds, "score": event.peak_score}
            notices.append(notice)
            try:
                notice |= (
                    self._recorder.save(event, ended=change == "end") if self._recorder else {}
                )
            except OutputError as error:  # A full disk must not silence the alarm.
                notices.append(self.notice("note", seconds=event.end_seconds, message=str(error)))
        return notices

    def _name(self, start_seconds: float) -> str:
        """The id of the event that starts then. Its time is fixed now, as the clock may adjust."""
        self._start_utc = self._utc(start_seconds)
        if self._start_utc is None:
            return id_in_file(self.camera, start_seconds)
        return f"{self.camera}-{re.sub('[-:]', '', self._start_utc.removesuffix('+00:00'))}Z"

    def _utc(self, seconds: float) -> str | None:
        return utc_text(self._clock.timestamp(seconds)) if self._clock else None


def require_camera_name(name: str) -> str:
    """It goes into the names of files."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError("a camera's name has only letters, digits, dots, hyphens and underscores")
    return name


class Monitor:
    """Each call returns the notices that its frame or sound completes.

    Times are seconds on any one clock. A snippet waits 2 s for late sound, unless `sound` is
    false, and a pause of over 2 s between frames is a gap. `started_at` is the moment at which
    that clock shows 0, and gives each event its times in UTC.
    """

    _last_seconds: float

    def __init__(
        self,
        detector: VideoDetector,
        rule: AlarmRule | None = None,
        *,
        sound: bool = True,
        camera: str = "camera",
        started_at: datetime | None = None,
        evidence: PathLike | None = None,
        evidence_megabytes: float = MOST_MEGABYTES,
    ) -> None:
        folder = EvidenceFolder(evidence, evidence_megabytes) if evidence else None
        self._watcher = Watcher(detector, rule, require_camera_name(camera), folder)
        self._extractor, self._sound = detector.extractor, sound
        self._clock = WallClock(started_at.timestamp()) if started_at else None
        self._restart()

    def push_frame(self, pixels: ArrayLike, *, seconds: float) -> list[Notice]:
        """An upright (height, width, 3) RGB picture of bytes, at any rate. It is copied."""
        array = np.asarray(pixels)
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
            raise InputError(
                f"a frame is (height, width, 3) uint8 RGB, not {array.shape} {array.dtype}"
            )
        if not (math.isfinite(seconds) and seconds >= self._last_seconds):
            raise InputError(
                f"a frame at {seconds} s cannot follow one at {self._last_seconds} s; "
                "push frames in order, or call finish() first"
            )
        self._last_seconds = seconds
        frame = VideoFrame.from_ndarray(np.ascontiguousarray(array), format="rgb24")
        return self._watched(self._cutter.add(frame, seconds, Display()))

    def push_sound(
        self, samples: ArrayLike, *, seconds: float, rate: int = SAMPLE_RATE
    ) -> list[Notice]:
        """(samples,) or (samples, channels), as floats in [-1, 1] or as PCM integers."""
        with naming("the sound"):
            array = as_numbers(samples)
            if not self._sound:
                raise InputError("would be ignored; leave out sound=False")
            if array.ndim not in (1, 2) or not 0 < math.prod(array.shape[1:]) <= 64:
                raise InputError(f"has shape {array.shape}; give (samples,) or (samples, channels)")
            if array.dtype.kind != "f" and array.dtype not in (np.uint8, np.int16, np.int32):
                raise InputError(f"is {array.dtype}; give floats, or uint8, int16 or int32 PCM")
            if not (math.isfinite(seconds) and 1000 <= rate <= 768_000):
                raise InputError("needs a finite time, and a rate from 1,000 to 768,000 Hz")
        self._cutter.track.add(Sound(to_mono(np.atleast_2d(array.T)), int(rate), seconds))
        return self._watched(self._cutter.ready())

    def finish(self) -> list[Notice]:
        """Score what is left and end any open event. The monitor can then be used again."""
        started = math.isfinite(self._last_seconds)
        notices = self._watched(
            self._cutter.finish(self._last_seconds + 1 / XD_FPS) if started else ()
        )
        self._restart()
        return notices + self._watcher.stop("finished")

    def _restart(self) -> None:
        track = SoundTrack(None if self._sound and self._watcher.listens else iter(()))
        self._cutter = Cutter(self._watcher.views, track, live=True)
        self._cutter.clock = self._clock
        self._last_seconds = -math.inf

    def _watched(self, snippets: Iterable[Snippet]) -> list[Notice]:
        return [
            notice
            for snippet in snippets
            for notice in self._watcher.push(snippet, self._extractor([snippet]))
        ]
