"""Findings as JSON, CSV, WebVTT, a page, or a score file."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from xdeval.benchmark.ids import video_name
from xdeval.errors import InputError, choose, naming
from xdeval.files import PathLike, require_writable, write_text
from xdeval.report.table import to_csv
from xdeval.scores import ScoreSet, save_scores
from xdeval.timebase import EXTRACTED
from xdeval.video.decode.files import require_distinct_names
from xdeval.video.decode.snippets import SNIPPET_SECONDS
from xdeval.video.detect.batch import Findings
from xdeval.video.detect.detector import Detection


def save_findings(findings: Findings, path: PathLike) -> None:
    """The form follows the ending: .json, .csv, .vtt, .html or .npz."""
    check_output(Path(path), [video.video for video in findings.videos])
    WRITERS[Path(path).suffix.lower()](findings, Path(path))


def check_output(path: Path, videos: Sequence[Path]) -> None:
    suffix = path.suffix.lower()
    with naming(path):
        choose("ending", suffix, WRITERS)
    require_writable(path)
    if suffix == ".vtt" and len(videos) != 1:
        raise InputError(f"{path}: a WebVTT file belongs to one video; run it for each")
    if suffix == ".npz":
        require_distinct_names(videos)


def _subtitles(findings: Findings, path: Path) -> None:
    def stamp(seconds: float) -> str:
        minutes, rest = divmod(seconds, 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:06.3f}"

    cues = [
        f"{stamp(event.start_seconds)} --> {stamp(event.end_seconds)}\n"
        f"Violent event, peak score {event.peak_score:.2f}\n"
        for event in findings.videos[0].events
    ]
    write_text(path, "\n".join(["WEBVTT\n", *cues]))


def _page(findings: Findings, path: Path) -> None:
    from xdeval.report.pages import render_template

    def address(video: Path) -> str:
        return quote(os.fsencode(Path(os.path.relpath(video, path.parent)).as_posix()))

    def scaled(video: Detection) -> Callable[[float], float]:
        """Height on the timeline: from 0 to 1, or wider if the scores are not probabilities."""
        shown = [0, 1, findings.rule.threshold, video.scores.min(), video.scores.max()]
        return lambda score: round(float((max(shown) - score) / (max(shown) - min(shown))), 3)

    text = render_template(
        "events.html",
        findings=findings,
        address=address,
        scaled=scaled,
        snippet_seconds=SNIPPET_SECONDS,
    )
    write_text(path, text)


def _scores(findings: Findings, path: Path) -> None:
    values = {video_name(video.video.name): video.scores for video in findings.videos}
    save_scores(ScoreSet(values, info=findings.detector.info, time=EXTRACTED), path)


WRITERS: dict[str, Callable[[Findings, Path], None]] = {
    ".json": lambda findings, path: write_text(path, json.dumps(findings.to_dict(), indent=2)),
    ".csv": lambda findings, path: write_text(path, to_csv(findings.table())),
    ".vtt": _subtitles,
    ".html": _page,
    ".npz": _scores,
}
