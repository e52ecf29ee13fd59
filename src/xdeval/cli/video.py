"""The commands that read video."""

import json
import os
import sys
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from xdeval.cli.options import (
    Cluster,
    Device,
    Json,
    MergeSeconds,
    MinSeconds,
    ModeName,
    OffThreshold,
    PrecisionName,
    Window,
    option,
)
from xdeval.cli.output import (
    announce,
    as_flags,
    print_json,
    progress_bar,
    protect_inputs,
    tell,
    terminal_text,
)
from xdeval.errors import InputError, counted

if TYPE_CHECKING:
    from xdeval.detectors import Mode
    from xdeval.metrics.alarms import AlarmRule
    from xdeval.video.detect.detector import VideoDetector

VideoPaths = Annotated[
    list[Path], typer.Argument(metavar="VIDEOS...", help="Video files, or folders of them.")
]
DetectorOption = Annotated[
    str, option("A released detector, a run folder, a checkpoint or module:factory.", "NAME")
]


@dataclass(frozen=True)
class Networks:
    crops: Annotated[int | None, option("The centre alone, or the corners too.", "1|5")] = None
    precision: PrecisionName = None
    device: Device = None
    weights: Annotated[
        list[str] | None, option("A stream's weights on disk. May be repeated.", "STREAM=PATH")
    ] = None

    def __post_init__(self) -> None:
        from xdeval.video.extract.extractor import keep_freed_memory

        keep_freed_memory()
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        if not sys.stderr.isatty():
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    @property
    def weight_paths(self) -> dict[str, str]:
        pairs = [text.partition("=") for text in self.weights or ()]
        paths = {stream: path for stream, _, path in pairs if path}
        if len(paths) != len(pairs):
            raise InputError("give --weights as STREAM=PATH, once a stream, as in rgb=rgb.pt")
        return paths

    def load(
        self, detector: str, mode: "Mode | None", window: int | None = None
    ) -> "VideoDetector":
        from xdeval.video.detect.detector import VideoDetector

        loaded = VideoDetector(
            detector,
            mode=mode,
            window=window,
            crops=self.crops,
            precision=self.precision,
            device=self.device,
            weights=self.weight_paths,
        )
        tell("note", loaded.notes)
        return loaded


@dataclass(frozen=True)
class Scoring:
    detector: DetectorOption = "hlnet"
    mode: ModeName = None
    window: Window = None


@dataclass(frozen=True)
class Alarms:
    threshold: Annotated[float, option("An event starts at this score or more.", "SCORE")] = 0.5
    off_threshold: OffThreshold = None
    min_seconds: MinSeconds = 0
    merge_seconds: MergeSeconds = 0

    @property
    def rule(self) -> "AlarmRule":
        from xdeval.metrics.alarms import AlarmRule

        return AlarmRule(**vars(self))


def extract(
    videos: VideoPaths,
    networks: Networks,
    out: Annotated[Path, option("The folder for the features.", "DIR")],
    streams: Annotated[
        str, option("Any of rgb, flow, c3d, audio and hf:OWNER/MODEL.", "LIST")
    ] = "rgb,audio",
    compare: Annotated[
        Path | None, option("Measure the match with these official features.", "DIR")
    ] = None,
    workers: Annotated[int, option("Videos at once, in local processes.", "N")] = 1,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Extract features from videos, in the benchmark's layout.

    Five crops in float32 by default. A rerun skips what is up to date. The exit status is 1 if
    any video was damaged or could not be read.

    Example: xdeval extract videos --out features --streams rgb,audio
    """
    from xdeval.video.extract.agreement import agreement_table
    from xdeval.video.extract.folders import extract_features

    with progress_bar("Extracting") as progress:
        result = extract_features(
            videos,
            out,
            streams=streams,
            crops=networks.crops,
            precision=networks.precision or "float32",
            device=networks.device,
            weights=networks.weight_paths,
            compare=compare,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    tell("note", (f"{each.video}: {note}" for each in result.videos for note in each.notes))
    tell("error", (each.error for each in result.videos if each.error))
    if as_json:
        print_json(result.to_dict())
    else:
        counts = Counter(each.status for each in result.videos)
        snippets = counted(sum(each.snippets for each in result.videos), "snippet")
        typer.echo(
            f"{counted(counts['extracted'], 'video')} extracted, {counts['skipped']:,} up to date, "
            f"{counts['failed']:,} failed: {snippets} of {', '.join(result.streams)} in {out}"
        )
        if result.agreement:
            typer.echo("\n" + terminal_text(agreement_table(result.agreement)), nl=False)
    if not result.complete:
        raise typer.Exit(1)


def detect(
    videos: VideoPaths,
    scoring: Scoring,
    alarms: Alarms,
    networks: Networks,
    out: Annotated[
        list[Path] | None,
        option("Also write a .json, .csv, .vtt, .html or .npz file. May be repeated.", "FILE"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the violent events in videos.

    Crops and precision default to the detector's own. The exit status is 1 if any video was
    damaged or could not be read.

    Example: xdeval detect film.mp4 --out events.html --out film.vtt
    """
    from xdeval.video.decode.files import find_videos
    from xdeval.video.detect.batch import detect_all
    from xdeval.video.detect.outputs import check_output, save_findings

    paths, rule = find_videos(videos), alarms.rule
    for path in out or ():
        check_output(path, paths)
        protect_inputs(path, [*paths, scoring.detector])
    with progress_bar("Detecting") as progress:
        detector = networks.load(**vars(scoring))
        found = detect_all(detector, paths, rule, progress=progress)
    tell("note", (f"{each.video}: {note}" for each in found.videos for note in each.notes))
    tell("error", found.errors)
    if as_json:
        print_json(found.to_dict())
    elif found.videos:
        typer.echo(terminal_text(found.table(quiet_videos=True)), nl=False)
    for path in out or () if found.videos else ():
        save_findings(found, path)
        announce(path)
    if found.errors or any(each.damaged for each in found.videos):
        raise typer.Exit(1)


def calibrate(
    videos: VideoPaths,
    scoring: Scoring,
    networks: Networks,
    budget: Annotated[float, option("Find the threshold for this many alarms an hour.", "RATE")],
    as_json: Json = False,
) -> None:
    """Set the threshold from footage with no violence, for a budget of false alarms.

    It needs 3 / RATE hours of footage. For `xdeval stream`, add --mode online.

    Example: xdeval calibrate normal-footage --budget 2 --mode online
    """
    from xdeval.video.detect.calibrate import calibrate_threshold

    with progress_bar("Calibrating") as progress:
        detector = networks.load(**vars(scoring))
        result = calibrate_threshold(detector, videos, budget=budget, progress=progress)
    tell("note", result.notes)
    if as_json:
        print_json({"detector": detector.detector.name, "mode": detector.mode} | result.to_dict())
        return
    commands = "detect or stream" if detector.mode == "online" else "detect"
    typer.echo(
        f"Threshold     {result.threshold!r}\n"
        f"Footage       {60 * result.hours:,.1f} minutes, scored {detector.mode}\n"
        f"False alarms  {result.false_alarms:,}, or {result.false_alarms_per_hour:.2f} an hour "
        f"(95% upper bound {result.upper_per_hour:.2f})\n"
        f"Time flagged  {result.time_flagged:.2f}%\n\n"
        f"Give --threshold {result.threshold!r} to {commands}, with the options used here.\n"
        "It was fitted to this footage, so expect a little more on new footage."
    )


def stream(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file, a device or an address.")
    ],
    alarms: Alarms,
    networks: Networks,
    detector: DetectorOption = "hlnet",
    scores: Annotated[bool, option("Also print each snippet's score.", None, "--scores")] = False,
    timeout: Annotated[float, option("Reconnect after this long with no picture.", "SECONDS")] = 10,
    reconnects: Annotated[
        int | None, option("Give up after this many failed attempts in a row.", "N")
    ] = None,
    input_format: Annotated[
        str | None, option("FFmpeg's name for the kind of device, such as dshow.", "NAME")
    ] = None,
    as_json: Annotated[bool, option("The output is always JSON lines.", None, "--json")] = False,
) -> None:
    """Watch a camera or a file, and print a JSON line as each event starts and ends.

    The exit status is 1 if a file was damaged.

    Example: xdeval stream rtsp://camera.local/live --crops 1 --threshold 0.8
    """
    from xdeval.video.decode.cameras import Connection
    from xdeval.video.detect.watching import watch

    rule, connection, damaged = alarms.rule, Connection(input_format, timeout, reconnects), False
    notices = watch(source, networks.load(detector, "online"), rule, connection=connection)
    try:
        for notice in notices:
            damaged |= notice["type"] == "damaged"
            if scores or notice["type"] != "score":
                _show(notice)
    except KeyboardInterrupt as interrupt:
        _show(notices.throw(interrupt))  # It may have come between notices, with an event open.
        raise
    finally:
        notices.close()
    if damaged:
        raise typer.Exit(1)


def _show(notice: dict[str, Any]) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    worded = {key: as_flags(text) for key, text in notice.items() if key == "message"}
    typer.echo(json.dumps(notice | worded | {"reported_at": now}))
