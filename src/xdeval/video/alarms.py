"""Scores to events, one snippet at a time, so that a file and a live source follow one rule."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from xdeval.errors import InputError
from xdeval.video.grid import seconds_at


@dataclass(frozen=True)
class Event:
    start_seconds: float
    end_seconds: float
    peak_score: float
    peak_seconds: float
    """The start of the snippet with the peak."""


@dataclass(frozen=True, kw_only=True)
class AlarmRule:
    threshold: float = 0.5
    """An event starts at this score or more."""
    off_threshold: float | None = None
    """It lasts while the score stays at this or more. By default, the threshold."""
    min_seconds: float = 0
    """Shorter events, after merging, are left out."""
    merge_seconds: float = 0
    """Events at most this far apart become one."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.threshold) and -math.inf < self.off <= self.threshold):
            raise InputError("--threshold must be a number, and --off-threshold no higher")
        if not (0 <= self.min_seconds < math.inf and 0 <= self.merge_seconds < math.inf):
            raise InputError("--min-seconds and --merge-seconds must be 0 or more")

    @property
    def off(self) -> float:
        return self.threshold if self.off_threshold is None else self.off_threshold

    def events(self, scores: Iterable[float], *, first: int = 0) -> list[Event]:
        """`first` is the snippet that the first score belongs to."""
        alarm = Alarm(self)
        changes = [c for pair in enumerate(scores, first) for c in alarm.push(*pair)]
        return [event for kind, event in changes + alarm.close() if kind == "end"]


Changes = list[tuple[str, Event]]
"""Each is "start", with the event so far, or "end"."""


class Alarm:
    """A start is given once the event is long enough, and an end once nothing can join it."""

    def __init__(self, rule: AlarmRule) -> None:
        self._rule = rule
        self._event: Event | None = None
        self._on = self._announced = False

    def push(self, snippet: int, score: float) -> Changes:
        rule, start, end = self._rule, seconds_at(snippet), seconds_at(snippet + 1)
        self._on = score >= (rule.off if self._on else rule.threshold)
        if not self._on:
            over = self._event and round(end - self._event.end_seconds, 2) > rule.merge_seconds
            return self.close() if over else []
        event = replace(self._event or Event(start, end, score, start), end_seconds=end)
        if score > event.peak_score:
            event = replace(event, peak_score=score, peak_seconds=start)
        self._event = event
        if self._announced or round(end - event.start_seconds, 2) < rule.min_seconds:
            return []
        self._announced = True
        return [("start", event)]

    def close(self) -> Changes:
        changes = [("end", self._event)] if self._event and self._announced else []
        self._event, self._on, self._announced = None, False, False
        return changes
