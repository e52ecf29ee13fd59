"""A detector with the networks that make its features: a video file in, events out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from xdeval.accel.devices import choose_device
from xdeval.arrays import Array
from xdeval.detectors import RELEASES, Detector, Mode, Precision, load_detector
from xdeval.errors import listing, naming
from xdeval.files import PathLike
from xdeval.metrics.alarms import AlarmRule as AlarmRule
from xdeval.metrics.alarms import Event as Event
from xdeval.records import Result
from xdeval.scores import SystemInfo
from xdeval.video.decode.files import Recording, open_file
from xdeval.video.decode.snippets import seconds_at
from xdeval.video.extract.backbones.base import WeightsError
from xdeval.video.extract.choices import WeightPaths, streams_of_detector
from xdeval.video.extract.extractor import Extractor


@dataclass(frozen=True, eq=False)
class Detection(Result):
    video: Path
    seconds: float
    scores: Array
    """One for each snippet of 2/3 s."""
    warm_up: int
    """How many of the first scores run high, and so raise no alarm."""
    events: list[Event]
    notes: list[str]
    damaged: bool


class VideoDetector:
    """`crops` and `precision` are those of the detector's training features unless given."""

    def __init__(
        self,
        detector: Detector | PathLike = "hlnet",
        *,
        mode: Mode | None = None,
        window: int | None = None,
        crops: int | None = None,
        precision: Precision | None = None,
        device: str | None = None,
        weights: WeightPaths = None,
    ) -> None:
        self.detector, self.device = load_detector(detector), choose_device(device)
        self.mode = self.detector.choose_mode(mode, window)
        self.choices = streams_of_detector(
            self.detector, crops=crops, precision=precision, weights=weights
        )
        # A detector takes a fraction of its features' time, and a plain function has no GPU path.
        self._scorer = self.detector.scorer(mode, window=window, device="cpu")
        self.window, self.warm_up = window, self._scorer.warm_up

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
            f"{detector.name} records no spec for {listing(assumed)}, so its scores hold only if "
            "it was trained on XD-Violence's official features"
        ]

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.choices, self.device)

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
        streams = self._joined(self.extractor.read(recording, progress))
        with naming(video):
            scores = self._scorer.mean(*streams)
        notes = recording.notes
        if len(scores) <= self.warm_up:
            notes.append("ends before the online scores settle, so it can raise no alarm")
        edges = np.array([seconds_at(snippet) for snippet in range(len(scores) + 1)])
        events = (rule or AlarmRule()).events(scores[self.warm_up :], edges[self.warm_up :])
        seconds = round(recording.seconds, 3)
        return Detection(
            recording.path, seconds, scores, self.warm_up, events, notes, recording.damaged
        )

    def _joined(self, batches: Iterable[dict[str, Array]]) -> list[Array]:
        parts: dict[str, list[Array]] = {stream: [] for stream in self.detector.streams}
        for batch in batches:
            for stream, width in self.detector.streams.items():
                if (found := batch[stream].shape[2]) != width:
                    raise WeightsError(
                        f"{self.detector.name} takes {stream} features {width} wide, and its "
                        f"spec gives {found}; train it again"
                    )
                parts[stream].append(batch[stream])
        return [np.concatenate(parts.pop(stream), axis=1) for stream in self.detector.streams]
