"""The events of several videos."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields
from typing import Any

from xdeval.errors import InputError
from xdeval.features import Progress
from xdeval.metrics.alarms import AlarmRule, Event
from xdeval.report.table import Cell, Column, Row, Table
from xdeval.video.decode.files import Videos, find_videos, progress_within
from xdeval.video.decode.snippets import SNIPPET_SECONDS
from xdeval.video.detect.detector import Detection, VideoDetector
from xdeval.video.extract.folders import failure_message

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Findings:
    detector: VideoDetector
    rule: AlarmRule
    videos: Sequence[Detection]
    errors: Sequence[str]

    @property
    def setting(self) -> str:
        info = self.detector.info
        marks = ["selected on test"] * info.selected_on_test + ["synthetic"] * info.synthetic
        threshold = f"threshold {self.rule.threshold:g}"
        return ", ".join([self.detector.detector.name, *marks, self.detector.mode, threshold])

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "detector": self.detector.detector.name,
            **asdict(self.detector.info),
            "streams": {choice.name: choice.spec.to_dict() for choice in self.detector.choices},
            "rule": asdict(self.rule) | {"off_threshold": self.rule.off},
            "snippet_seconds": SNIPPET_SECONDS,
            "videos": [video.to_dict() for video in self.videos],
            "errors": list(self.errors),
        }

    def table(self, *, quiet_videos: bool = False) -> Table:
        """A row for each event. `quiet_videos` adds the peak of each video that has none."""
        titles = "Start (s)", "End (s)", "Peak score", "Peak at (s)"
        columns = [Column(t, (f.name,), True) for t, f in zip(titles, fields(Event), strict=True)]
        rows = []
        for video in self.videos:
            name, settled = Cell(str(video.video)), video.scores[video.warm_up :]
            for event in video.events:
                rows.append(Row([name, *(Cell(f"{v:.2f}", (v,)) for v in astuple(event))]))
            if quiet_videos and not video.events:
                peak = f"{settled.max():.2f}" if len(settled) else ""
                rows.append(Row([name, Cell("no event"), Cell(), Cell(peak), Cell()]))
        caption = f"Violent events ({self.setting})"
        return Table(caption, [Column("Video", ("video",)), *columns], rows)


def detect_all(
    detector: VideoDetector,
    videos: Videos,
    rule: AlarmRule | None = None,
    *,
    progress: Progress | None = None,
) -> Findings:
    """A video that cannot be read is reported in the result, and does not stop the others."""
    paths, rule, found, errors = find_videos(videos), rule or AlarmRule(), [], []
    for done, path in enumerate(paths):
        advance = progress_within(progress, done, len(paths))
        try:
            found.append(detector.detect(path, rule, progress=advance))
        except InputError as error:
            errors.append(failure_message(path, error))
    return Findings(detector, rule, found, errors)
