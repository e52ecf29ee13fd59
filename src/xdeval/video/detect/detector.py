"""A detector with the networks that make its features: a video file in, events out."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from xdeval.accel.devices import choose_device
from xdeval.arrays import Array, Flags
from xdeval.benchmark.ids import video_name
from xdeval.detectors import RELEASES, Detector, Mode, Precision, load_detector
from xdeval.detectors.prompts import PROMPTS, PromptScorer, names_prompts, prompt_detector
from xdeval.errors import InputError, listing, naming
from xdeval.files import PathLike
from xdeval.metrics.alarms import AlarmRule as AlarmRule
from xdeval.metrics.alarms import Event as Event
from xdeval.records import Result
from xdeval.scores import SystemInfo
from xdeval.video.decode.files import Recording, StillStretch, open_file
from xdeval.video.decode.snippets import SNIPPET_SECONDS, seconds_at
from xdeval.video.detect.events import LEAST_STILL_SNIPPETS, EventTracker, VideoEvent, id_in_file
from xdeval.video.extract.backbones.base import WeightsError
from xdeval.video.extract.choices import WeightPaths, streams_of_detector
from xdeval.video.extract.extractor import Extractor

DEFAULT_DETECTOR = "hlnet"


@dataclass(frozen=True)
class StillSpan:
    start_seconds: float
    end_seconds: float
    reason: str
    """The picture is "blank" or "frozen"."""

    @property
    def snippets(self) -> range:
        return range(*(round(s / SNIPPET_SECONDS) for s in (self.start_seconds, self.end_seconds)))


@dataclass(frozen=True, eq=False)
class Detection(Result):
    video: Path
    id: str
    seconds: float
    scores: Array
    """One for each snippet of 2/3 s."""
    class_scores: Array | None
    """(snippets, classes), if the detector has classes."""
    warm_up: int
    """How many of the first scores run high, and so raise no alarm."""
    still: list[StillSpan]
    """These raise no alarm either."""
    events: list[VideoEvent]
    notes: list[str]
    damaged: bool
    in_training: bool
    """The detector was trained on this video, so its scores say nothing of its accuracy."""

    @property
    def can_alarm(self) -> Flags:
        """For each snippet."""
        flags = np.arange(len(self.scores)) >= self.warm_up
        for span in self.still:
            flags[span.snippets] = False
        return flags


class VideoDetector:
    """`crops` and `precision` are those of the detector's training features unless given.

    Each `prompt` is something to look for, which the detector `prompts` then does by default.
    """

    def __init__(
        self,
        detector: Detector | PathLike | None = None,
        *,
        prompt: str | Iterable[str] = (),
        mode: Mode | None = None,
        window: int | None = None,
        crops: int | None = None,
        precision: Precision | None = None,
        device: str | None = None,
        weights: WeightPaths = None,
    ) -> None:
        self.prompt = [prompt] if isinstance(prompt, str) else list(prompt)
        self.source = detector or (PROMPTS if self.prompt else DEFAULT_DETECTOR)
        self.device, self.given_device = choose_device(device), device
        self.detector = _load(self.source, self.prompt, weights)
        self.mode, self.window = self.detector.choose_mode(mode, window), window
        self.choices = streams_of_detector(
            self.detector, crops=crops, precision=precision, weights=weights
        )
        # A detector takes a fraction of its features' time, and a plain function has no GPU path.
        self._scorer = self.detector.scorer(mode, window=window, device="cpu")
        self.warm_up = self._scorer.warm_up

    @property
    def info(self) -> SystemInfo:
        return self.detector.info(self.mode)

    @property
    def notes(self) -> list[str]:
        detector = self.detector
        assumed = [stream for stream in detector.streams if stream not in detector.specs]
        if not assumed or detector.name in RELEASES:
            return []
        return [
            f"{detector.name} does not say how to extract {listing(assumed)}, so its scores hold "
            "only if it was trained on XD-Violence's official features"
        ]

    @cached_property
    def extractor(self) -> Extractor:
        extractor = Extractor(self.choices, self.device)
        self._require_widths({spec.name: spec.width for spec in extractor.specs})
        return extractor

    @cached_property
    def ignored_stills(self) -> tuple[str, ...]:
        """The kinds of still picture that raise no alarm."""
        if all(choice.backbone.listens for choice in self.choices):
            return ()
        scorer = self.detector.online
        # What a user's own prompt asks for, such as an open door, may well stand still.
        may_stand = isinstance(scorer, PromptScorer) and not scorer.needs_motion
        return ("blank",) if may_stand else ("blank", "frozen")

    def rule(self, **changes: float | None) -> AlarmRule:
        """The alarm rule with the detector's own threshold, unless one is given."""
        given = {name: value for name, value in changes.items() if value is not None}
        return AlarmRule(**{"threshold": self.detector.threshold, **given})

    def tracker(self, rule: AlarmRule | None, name: Callable[[float], str]) -> EventTracker:
        return EventTracker(
            rule or self.rule(), name, history=self._scorer.history, ignored=self.ignored_stills
        )

    def detect(
        self,
        video: PathLike,
        rule: AlarmRule | None = None,
        *,
        progress: Callable[[float], None] | None = None,
    ) -> Detection:
        """`progress` is told the share of the video that has been read."""
        recording = Recording(Path(video))
        with naming(video), open_file(recording.path):
            pass  # A wrong path is refused before any weights are downloaded.
        batches = list(self.extractor.read(recording, progress))
        names = self.detector.streams
        rows = {name: np.concatenate([b.pop(name) for b in batches], axis=1) for name in names}
        return self.detect_in_rows(recording, video_name(recording.path.name), rows, rule)

    def detect_in_rows(
        self, recording: Recording, video_id: str, rows: Mapping[str, Array], rule: AlarmRule | None
    ) -> Detection:
        """From the features of a recording that has been read."""
        self._require_widths({name: values.shape[2] for name, values in rows.items()})
        with naming(recording.path):
            scores, by_class = self._scorer.mean_by_class(
                *(rows[name] for name in self.detector.streams)
            )
        still = [each for each in recording.still if each[2] in self.ignored_stills]
        notes = recording.notes + _still_notes(still, len(scores))
        if len(scores) <= self.warm_up:
            notes.append("ends before the online scores settle, so it can raise no alarm")
        if in_training := self.detector.trained_on.has_file(recording.path):
            notes.append("is a training video, so expect worse results on new footage")
        found = Detection(
            video=recording.path,
            id=video_id,
            seconds=round(recording.seconds, 3),
            scores=scores,
            class_scores=by_class,
            warm_up=self.warm_up,
            still=[StillSpan(seconds_at(a), seconds_at(b), reason) for a, b, reason in still],
            events=[],
            notes=notes,
            damaged=recording.damaged,
            in_training=in_training,
        )
        return replace(found, events=self.events(found, rule))

    def events(self, found: Detection, rule: AlarmRule | None) -> list[VideoEvent]:
        """Those of a video's scores under any rule."""
        reasons = {at: span.reason for span in found.still for at in span.snippets}
        tracker, changes = self.tracker(rule, partial(id_in_file, found.id)), []
        for at, score in enumerate(found.scores.tolist()):
            by_class = () if found.class_scores is None else found.class_scores[at].tolist()
            classes = dict(zip(self.detector.classes, by_class, strict=True))
            still = reasons.get(at)
            changes += tracker.push(at, score, classes, warm_up=at < self.warm_up, still=still)
        return [event for change, event in changes + tracker.close() if change == "end"]

    def _require_widths(self, found: Mapping[str, int | None]) -> None:
        for stream, width in self.detector.streams.items():
            if found[stream] != width:
                raise WeightsError(
                    f"{self.detector.name} takes {stream} features {width} wide, and their "
                    f"network gives {found[stream]}; train it again"
                )


def _load(source: Detector | PathLike, prompt: Sequence[str], weights: WeightPaths) -> Detector:
    text = "" if isinstance(source, Detector) else os.fspath(source)
    if names_prompts(text):
        return prompt_detector(None if text == PROMPTS else text, prompt=prompt, weights=weights)
    if prompt:
        raise InputError(f"only the detector {PROMPTS} reads a `prompt=`; leave out `detector=`")
    return load_detector(source)


def _still_notes(still: Sequence[StillStretch], snippets: int) -> list[str]:
    notes, least = [], min(LEAST_STILL_SNIPPETS, snippets)
    for reason in dict.fromkeys(each[2] for each in still):
        if spans := [(a, b) for a, b, why in still if why == reason and b - a >= least]:
            times = listing((f"{seconds_at(a):.1f} to {seconds_at(b):.1f} s" for a, b in spans), 3)
            notes.append(f"has a {reason} picture at {times}, which raises no alarm")
    return notes
