"""One video's or camera's scores to named events, a snippet at a time."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from xdeval.metrics.alarms import Alarm, AlarmRule, Changes, Event
from xdeval.video.decode.snippets import seconds_at

# A high score on a still picture lingers in a detector's past. It is waited out for this long.
MOST_LINGERING_SNIPPETS = 4
# A picture that is still for less time than this is not worth a notice.
LEAST_STILL_SNIPPETS = 3


@dataclass(frozen=True)
class VideoEvent(Event):
    kind: str | None
    """The class that scored highest over the event, if the detector has classes."""
    id: str


class EventTracker:
    """The alarm rule, except that scores which mean nothing raise no alarm: those of the warm-up,
    and those of the kinds of still picture in `ignored`. `name` gives an event's id from its start.
    """

    def __init__(
        self,
        rule: AlarmRule,
        name: Callable[[float], str],
        *,
        history: int | None,
        ignored: Collection[str],
    ) -> None:
        self._rule, self._alarm, self._name, self._ignored = rule, Alarm(rule), name, ignored
        self._lingering_snippets = min(history or 0, MOST_LINGERING_SNIPPETS)
        self._muted_until = -math.inf
        self._id = ""
        self._class_totals: Counter[str] = Counter()

    @property
    def open_event(self) -> VideoEvent | None:
        """The event so far, which may yet prove too short."""
        return self._described(self._alarm.event) if self._alarm.event else None

    def push(
        self,
        snippet: int,
        score: float,
        class_scores: Mapping[str, float],
        *,
        warm_up: bool,
        still: str | None,
    ) -> list[tuple[str, VideoEvent]]:
        """Each change is "start", with the event so far, or "end"."""
        if still in self._ignored and score >= self._rule.off:
            self._muted_until = snippet + self._lingering_snippets
        if warm_up or snippet <= self._muted_until:
            score = -math.inf
        start, was_open = seconds_at(snippet), self._alarm.event is not None
        changes = self._alarm.push(Event(start, seconds_at(snippet + 1), score, start))
        if self._alarm.event and not was_open:
            self._id, self._class_totals = self._name(start), Counter()
        if self._alarm.event and score >= self._rule.off:
            self._class_totals.update(class_scores)
        return self._described_changes(changes)

    def close(self) -> list[tuple[str, VideoEvent]]:
        self._muted_until = -math.inf
        return self._described_changes(self._alarm.close())

    def _described_changes(self, changes: Changes) -> list[tuple[str, VideoEvent]]:
        return [(change, self._described(event)) for change, event in changes]

    def _described(self, event: Event) -> VideoEvent:
        kind = self._class_totals.most_common(1)[0][0] if self._class_totals else None
        return VideoEvent(**vars(event), kind=kind, id=self._id)


def id_in_file(video_id: str, start_seconds: float) -> str:
    return f"{video_id}-{start_seconds:.1f}s"
