"""Events as they happen, from frames and sound that are pushed in."""

import math
from collections.abc import Iterable
from dataclasses import asdict

import numpy as np
from av import VideoFrame
from numpy.typing import ArrayLike

from xdeval.arrays import as_numbers
from xdeval.detectors.live import LiveScorer
from xdeval.errors import InputError, naming
from xdeval.metrics.alarms import Alarm, AlarmRule, Changes, Event
from xdeval.timebase import XD_FPS
from xdeval.video.decode.cameras import Notice
from xdeval.video.decode.pictures import Display
from xdeval.video.decode.snippets import Cutter, Snippet, seconds_at
from xdeval.video.decode.sound import SAMPLE_RATE, Sound, SoundTrack, to_mono
from xdeval.video.detect.detector import VideoDetector


class Watcher:
    """Scores snippets as they arrive. After any that are missing, it starts afresh."""

    def __init__(self, detector: VideoDetector, rule: AlarmRule | None) -> None:
        self._scorer = LiveScorer(detector.detector, window=detector.window)
        if detector.mode != "online":
            raise InputError("a stream has no future to look at; use `mode='online'`")
        self.extractor, self._warm_up = detector.extractor, detector.warm_up
        self._alarm = Alarm(rule or AlarmRule())
        self._next: int | None = None
        self._run = 0
        self._silent = False

    def push(self, snippet: Snippet) -> list[Notice]:
        notices, seconds = [], seconds_at(snippet.index)
        if self._next not in (None, snippet.index):
            notices += self.stop("gap")
            gap = {"start_seconds": seconds_at(self._next), "end_seconds": seconds}
            notices.append({"type": "gap", **gap})
        silent = self.extractor.listens and snippet.sound is None
        if silent and not self._silent:
            message = "the source has no sound here, which is treated as silence"
            notices.append({"type": "note", "seconds": seconds, "message": message})
        rows = self.extractor([snippet])
        score = self._scorer.push(**{stream: values[:, 0] for stream, values in rows.items()})
        self._next, self._run, self._silent = snippet.index + 1, self._run + 1, silent
        warm_up = self._run <= self._warm_up
        notices.append({"type": "score", "seconds": seconds, "score": score, "warm_up": warm_up})
        if not warm_up:
            step = Event(seconds, seconds_at(self._next), score, seconds)
            notices += _as_notices(self._alarm.push(step), "quiet")
        return notices

    def stop(self, reason: str) -> list[Notice]:
        """End any open event, and forget the past."""
        self._scorer.reset()
        self._run = 0
        return self.close_event(reason)

    def close_event(self, reason: str) -> list[Notice]:
        return _as_notices(self._alarm.close(), reason)


def _as_notices(changes: Changes, reason: str) -> list[Notice]:
    return [
        {"type": "end", **asdict(event), "reason": reason}
        if kind == "end"
        else {"type": "start", "start_seconds": event.start_seconds, "score": event.peak_score}
        for kind, event in changes
    ]


class Monitor:
    """Each call returns the notices that its frame or sound completes.

    Times are seconds on any one clock. A snippet waits 2 s for late sound, unless `sound` is
    false, and a pause of over 2 s between frames is a gap.
    """

    _last_seconds: float

    def __init__(
        self, detector: VideoDetector, rule: AlarmRule | None = None, *, sound: bool = True
    ) -> None:
        self._watcher, self._sound = Watcher(detector, rule), sound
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
        extractor = self._watcher.extractor
        track = SoundTrack(None if self._sound and extractor.listens else iter(()))
        self._cutter = Cutter(extractor.views, track, live=True)
        self._last_seconds = -math.inf

    def _watched(self, snippets: Iterable[Snippet]) -> list[Notice]:
        return [notice for snippet in snippets for notice in self._watcher.push(snippet)]
