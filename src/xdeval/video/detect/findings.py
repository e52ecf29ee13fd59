"""The events of several videos, as a table, JSON, CSV, WebVTT, a page, or a score file."""

import html
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from xdeval.errors import InputError, choose, naming
from xdeval.files import PathLike, require_writable, write_text
from xdeval.metrics.alarms import AlarmRule
from xdeval.report.table import Cell, Column, Row, Table, printable, to_csv
from xdeval.scores import ScoreSet, save_scores
from xdeval.scores.score_set import VIOLENCE
from xdeval.timebase import EXTRACTED
from xdeval.video.decode.files import open_file
from xdeval.video.decode.snippets import SNIPPET_SECONDS, seconds_at
from xdeval.video.detect.detector import Detection, VideoDetector

FORMAT_VERSION = 2
COLUMNS = [
    Column("Video", ("video",)),
    Column("Start (s)", ("start_seconds",), True),
    Column("End (s)", ("end_seconds",), True),
    Column("Peak score", ("peak_score",), True),
    Column("Peak at (s)", ("peak_seconds",), True),
    Column("Kind", ("kind",)),
    Column("", ("id",)),
    Column("", ("status",)),
]


@dataclass(frozen=True)
class Findings:
    detector: VideoDetector
    rule: AlarmRule
    videos: Sequence[Detection]
    failed: Mapping[Path, str] = field(default_factory=dict)
    """Why each of the videos that could not be read was not."""
    waiting: Sequence[Path] = ()
    """The videos that a batch has not yet reached."""

    @property
    def errors(self) -> list[str]:
        return list(self.failed.values())

    @property
    def title(self) -> str:
        return "Events" if self.detector.prompt else "Violent events"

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
            **{k: v for k, v in asdict(self.detector.info).items() if k != "training_videos"},
            "classes": list(self.detector.detector.classes),
            "streams": {choice.name: choice.spec.to_dict() for choice in self.detector.choices},
            "rule": asdict(self.rule) | {"off_threshold": self.rule.off},
            "snippet_seconds": SNIPPET_SECONDS,
            "videos": [video.to_dict() for video in self.videos],
            "errors": self.errors,
            "waiting": list(map(str, self.waiting)),
        }

    def table(self) -> Table:
        """A row for each event, and one for each video that has none."""
        rows = []
        for video in self.videos:
            for event in video.events:
                *numbers, kind, event_id = vars(event).values()
                cells = [*map(_number, numbers), Cell(kind or ""), Cell(event_id)]
                rows.append(Row([Cell(str(video.video)), *cells, Cell("event")]))
            if not video.events:
                usable = np.flatnonzero(video.can_alarm)
                at = int(usable[video.scores[usable].argmax()]) if len(usable) else None
                peak = () if at is None else (video.scores.item(at), seconds_at(at))
                rows.append(_without_event(video.video, "no event", peak))
        rows += [_without_event(video, "failed") for video in self.failed]
        rows += [_without_event(video, "waiting") for video in self.waiting]
        return Table(f"{self.title} ({self.setting})", COLUMNS, rows)


def save_findings(findings: Findings, path: PathLike) -> None:
    """The form follows the ending: .json, .csv, .vtt, .html or .npz."""
    check_output(Path(path))
    WRITERS[Path(path).suffix.lower()](findings, Path(path))


def written_path(findings: Findings, path: Path) -> Path:
    """A WebVTT file belongs to one video, so for several, NAME.vtt stands for a folder NAME."""
    several = len(findings.videos) + len(findings.failed) + len(findings.waiting) > 1
    return path.with_suffix("") if several and path.suffix.lower() == ".vtt" else path


def check_output(path: Path) -> None:
    with naming(path):
        choose("ending", path.suffix.lower(), WRITERS)
    require_writable(path)


def _number(value: float) -> Cell:
    return Cell(f"{value:.2f}", (value,))


def _without_event(video: Path, status: str, peak: Sequence[float] = ()) -> Row:
    numbers = list(map(_number, peak)) or [Cell(), Cell()]
    return Row(
        [Cell(str(video)), Cell(status, (None,)), Cell(), *numbers, Cell(), Cell(), Cell(status)]
    )


def _subtitles(findings: Findings, path: Path) -> None:
    def stamp(seconds: float) -> str:
        minutes, rest = divmod(seconds, 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:06.3f}"

    target = written_path(findings, path)
    for video in findings.videos:
        cues = [
            f"{stamp(event.start_seconds)} --> {stamp(event.end_seconds)}\n"
            f"{html.escape(printable(event.kind or 'Violent event'), quote=False)}, "
            f"peak score {event.peak_score:.2f}\n"
            for event in video.events
        ]
        write_text(
            path if target == path else target / f"{video.id}.vtt", "\n".join(["WEBVTT\n", *cues])
        )


def _page(findings: Findings, path: Path) -> None:
    from xdeval.report.pages import render_template

    def address(video: Path) -> str:
        try:
            return quote(os.fsencode(Path(os.path.relpath(video, path.parent)).as_posix()))
        except ValueError:  # On Windows, no relative path leads to another drive.
            return video.absolute().as_uri()

    def container(video: Path) -> tuple[float, str]:
        """The time that the file gives its start, and the name of its codec."""
        with suppress(InputError), open_file(video) as decoder:
            return decoder.origin, decoder.video.codec_context.codec.long_name
        return 0, ""

    def scaled(video: Detection) -> Callable[[float], float]:
        """Height on the timeline: from 0 to 1, or wider if the scores are not probabilities."""
        shown = [0, 1, findings.rule.threshold, video.scores.min(), video.scores.max()]
        low, high = float(min(shown)), float(max(shown))
        return lambda score: round((high - float(score)) / (high - low), 3)

    text = render_template(
        "events.html",
        findings=findings,
        address=address,
        container=container,
        scaled=scaled,
        snippet_seconds=SNIPPET_SECONDS,
    )
    write_text(path, text)


def _scores(findings: Findings, path: Path) -> None:
    classes = findings.detector.detector.classes
    values = {
        video.id: video.scores
        if video.class_scores is None
        else np.column_stack([video.scores, video.class_scores])
        for video in findings.videos
    }
    names = (VIOLENCE, *classes) if classes else ()
    seen = tuple(video.id for video in findings.videos if video.in_training)
    info = replace(findings.detector.info, training_videos=seen)
    save_scores(ScoreSet(values, info=info, time=EXTRACTED, classes=names), path)


WRITERS: dict[str, Callable[[Findings, Path], None]] = {
    ".json": lambda findings, path: write_text(path, json.dumps(findings.to_dict(), indent=2)),
    ".csv": lambda findings, path: write_text(path, to_csv(findings.table())),
    ".vtt": _subtitles,
    ".html": _page,
    ".npz": _scores,
}
