"""The commands that read video: extract, detect, calibrate and stream."""

import json
import os
import re
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    protect,
    tell,
    terminal_text,
)
from xdeval.errors import InputError, counted, first_repeat, listing

if TYPE_CHECKING:
    from xdeval.detectors import Mode
    from xdeval.video.decode.cameras import Connection
    from xdeval.video.detect.calibrate import Calibration
    from xdeval.video.detect.detector import VideoDetector

VideoPaths = Annotated[
    list[Path], typer.Argument(metavar="VIDEOS...", help="Video files, or folders of them.")
]
Workers = Annotated[int, option("Videos at once, in local processes.", "N")]


@dataclass(frozen=True)
class Networks:
    crops: Annotated[int | None, option("The centre alone, or the corners too.", "1|5")] = None
    precision: PrecisionName = None
    device: Device = None
    weights: Annotated[
        list[str] | None, option("A stream's weights on disk. May be repeated.", "STREAM=PATH")
    ] = None

    def __post_init__(self) -> None:
        from xdeval.executors import keep_freed_memory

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


@dataclass(frozen=True)
class ScoringOptions:
    detector: Annotated[
        str | None,
        option(
            "prompts, a prompts file, a run folder, or what `run` takes. Default: hlnet.", "NAME"
        ),
    ] = None
    prompt: Annotated[
        list[str] | None, option("Look for this instead of violence. May be repeated.", "TEXT")
    ] = None
    window: Window = None

    def load(self, networks: Networks, mode: "Mode | None") -> "VideoDetector":
        from xdeval.video.detect.detector import VideoDetector

        loaded = VideoDetector(
            self.detector,
            prompt=self.prompt or (),
            mode=mode,
            window=self.window,
            crops=networks.crops,
            precision=networks.precision,
            device=networks.device,
            weights=networks.weight_paths,
        )
        tell("note", loaded.notes)
        return loaded


@dataclass(frozen=True)
class Alarms:
    threshold: Annotated[
        float | None, option("An event starts at this score. Default: the detector's own.", "SCORE")
    ] = None
    off_threshold: OffThreshold = None
    min_seconds: MinSeconds = 0
    merge_seconds: MergeSeconds = 0


@dataclass(frozen=True)
class BatchOptions:
    features: Annotated[
        Path | None, option("Take features from this folder, and keep new ones there.", "DIR")
    ] = None
    workers: Workers = 1
    cluster: Cluster = None


@dataclass(frozen=True)
class Evidence:
    evidence: Annotated[
        Path | None, option("Save a picture and a short clip of each event here.", "DIR")
    ] = None
    evidence_megabytes: Annotated[
        float, option("Beyond this much evidence, delete the oldest.", "N")
    ] = 1000


@dataclass(frozen=True)
class Connections:
    timeout: Annotated[float, option("Reconnect after this long with no picture.", "SECONDS")] = 10
    reconnects: Annotated[
        int | None, option("Give up after this many failed attempts in a row.", "N")
    ] = None
    input_format: Annotated[
        str | None, option("FFmpeg's name for the kind of device, such as dshow.", "NAME")
    ] = None
    ffmpeg_option: Annotated[
        list[str] | None,
        option("An FFmpeg option, for all cameras or one. May be repeated.", "[NAME:]KEY=VALUE"),
    ] = None

    def by_camera(self, cameras: Iterable[str]) -> dict[str, "Connection"]:
        from xdeval.video.decode.cameras import Connection

        options: dict[str | None, dict[str, str]] = {name: {} for name in (None, *cameras)}
        for text in self.ffmpeg_option or ():
            match = re.fullmatch(r"(?:([\w.-]+):)?(\w+)=(.*)", text, re.S)
            if not match or match[1] not in options:
                raise InputError(
                    "give --ffmpeg-option as KEY=VALUE, or as NAME:KEY=VALUE with a camera's name"
                )
            options[match[1]][match[2]] = match[3]
        shared = options.pop(None)
        return {
            str(name): Connection(self.input_format, self.timeout, self.reconnects, shared | own)
            for name, own in options.items()
        }


def extract(
    videos: VideoPaths,
    networks: Networks,
    out: Annotated[Path, option("The folder for the features.", "DIR")] = Path("features"),
    streams: Annotated[
        str, option("Also rgb, flow, c3d, audio and hf:OWNER/MODEL[@REVISION].", "LIST")
    ] = "siglip2,xclip,motion",
    compare: Annotated[
        Path | None, option("Measure the match with these official features.", "DIR")
    ] = None,
    workers: Workers = 1,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Extract features from videos, in the benchmark's layout.

    The default streams have one crop, and the others five. A rerun skips what is up to date. The
    exit status is 1 if any video was damaged or could not be read.

    Example: xdeval extract clips --out features
    """
    from xdeval.benchmark.ids import video_name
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
        if renamed := [e for e in result.videos if e.id != video_name(e.video.name)]:
            typer.echo(
                "Videos that share a name have their folder in their id: "
                f"{renamed[0].video} is {renamed[0].id}."
            )
        if result.agreement:
            typer.echo("\n" + terminal_text(agreement_table(result.agreement)), nl=False)
    if not result.complete:
        raise typer.Exit(1)


def detect(
    videos: VideoPaths,
    scoring: ScoringOptions,
    alarms: Alarms,
    networks: Networks,
    batch: BatchOptions,
    evidence_options: Evidence,
    mode: ModeName = None,
    out: Annotated[
        list[Path] | None,
        option("Also write a .json, .csv, .vtt, .html or .npz file. May be repeated.", "FILE"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the violent events in videos, or whatever a prompt describes.

    Results are saved as videos finish, and the same command resumes a batch that was stopped.
    The exit status is 1 if any video was damaged or could not be read.

    Example: xdeval detect film.mp4 --detector prompts --out events.html
    """
    from xdeval.video.detect.batch import detect_all
    from xdeval.video.detect.findings import check_output, written_path

    paths = _existing(videos)
    for path in out or ():
        check_output(path)
        protect(path, [*paths, scoring.detector])
    with progress_bar("Detecting") as progress:
        detector = scoring.load(networks, mode)
        options = vars(batch) | vars(evidence_options)
        rule = detector.rule(**vars(alarms))
        try:
            found = detect_all(detector, paths, rule, out=out or (), progress=progress, **options)
        except KeyboardInterrupt:
            tell("note", ["stopped; the same command goes on from here"] * (len(paths) > 1))
            raise
    tell("note", (f"{each.video}: {note}" for each in found.videos for note in each.notes))
    tell("error", found.errors)
    if as_json:
        print_json(found.to_dict())
    elif found.videos:
        typer.echo(terminal_text(found.table()), nl=False)
    for path in out or () if found.videos else ():
        announce(written_path(found, path))
    if evidence_options.evidence and any(each.events for each in found.videos):
        announce(evidence_options.evidence)
    if found.errors or any(each.damaged for each in found.videos):
        raise typer.Exit(1)


def calibrate(
    videos: VideoPaths,
    scoring: ScoringOptions,
    networks: Networks,
    batch: BatchOptions,
    budget: Annotated[float, option("Find the threshold for this many alarms an hour.", "RATE")],
    violent: Annotated[
        list[Path] | None, option("Violent clips to measure recall on. May be repeated.", "PATH")
    ] = None,
    store: Annotated[
        bool, option("Store the threshold in the run or the prompts file.", None, "--store")
    ] = False,
    mode: ModeName = None,
    as_json: Json = False,
) -> None:
    """Set the threshold from footage with no violence, for a budget of false alarms.

    It needs 3 / RATE hours of footage. The exit status is 1 if any video could not be read.

    Example: xdeval calibrate normal-footage --detector run --budget 2 --violent fights --store
    """
    from xdeval.video.detect.calibrate import calibrate_threshold

    paths = _existing(videos)
    with progress_bar("Calibrating") as progress:
        detector = scoring.load(networks, mode)
        result = calibrate_threshold(
            detector,
            paths,
            budget=budget,
            violent=violent or (),
            store=store,
            progress=progress,
            **vars(batch),
        )
    tell("note", result.notes)
    tell("error", result.errors)
    if as_json:
        print_json({"detector": detector.detector.name, "mode": detector.mode} | result.to_dict())
    else:
        typer.echo(_calibration_text(result, detector.mode))
    if result.errors:
        raise typer.Exit(1)


def stream(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]SOURCE...", help="Files, devices or addresses."),
    ],
    scoring: ScoringOptions,
    alarms: Alarms,
    networks: Networks,
    connections: Connections,
    evidence_options: Evidence,
    scores: Annotated[bool, option("Also print each snippet's score.", None, "--scores")] = False,
    as_json: Annotated[bool, option("The output is always JSON lines.", None, "--json")] = False,
) -> None:
    """Watch cameras or files, and print a JSON line as each event starts and ends.

    Ctrl-C and SIGTERM end any open event first. The exit status is 1 if a file was damaged.

    Example: xdeval stream door=rtsp://camera.local/live --detector prompts --evidence events
    """
    from xdeval.video.detect.watching import check_sources, watch

    cameras = _cameras(sources, is_device=bool(connections.input_format))
    connection, damaged = connections.by_camera(cameras), False
    check_sources(cameras, connection)
    detector = scoring.load(networks, "online")
    rule, options = detector.rule(**vars(alarms)), vars(evidence_options)
    detector.extractor  # noqa: B018  Until the networks are loaded, a signal may simply end it.
    with (
        _stopping_on_signals() as stop,
        closing(
            watch(cameras, detector, rule, connection=connection, stop=stop, **options)
        ) as lines,
    ):
        for notice in lines:
            damaged |= notice["type"] == "damaged"
            if scores or notice["type"] != "score":
                worded = {k: as_flags(notice[k]) for k in ("message", "reason") if k in notice}
                typer.echo(json.dumps(notice | worded))
    if damaged:
        raise typer.Exit(1)


def _existing(videos: list[Path]) -> list[Path]:
    """A wrong path is refused before a model is downloaded, unless there are others too."""
    from xdeval.video.decode.files import find_videos

    paths = find_videos(videos)
    if not any(map(os.path.exists, paths)):
        raise InputError(f"{paths[0]}: is not a file; check the path")
    return paths


def _calibration_text(result: "Calibration", mode: str) -> str:
    lines = [
        f"Threshold     {result.threshold!r}",
        f"Footage       {60 * result.hours:,.1f} minutes, scored {mode}",
        f"False alarms  {result.false_alarms:,}, or {result.false_alarms_per_hour:.2f} an hour "
        f"(95% upper bound {result.upper_per_hour:.2f})",
        f"Time flagged  {result.time_flagged:.2f}%",
    ]
    if recall := result.recall:
        lines.append(
            f"Recall        {recall.percent:.1f}% of {counted(recall.clips, 'violent clip')} "
            f"(95% interval {recall.interval[0]:.1f} to {recall.interval[1]:.1f})"
        )
        lines += [f"Missed        {listing(recall.missed)}"] * bool(recall.missed)
    commands = "detect or stream" if mode == "online" else "detect"
    use = f"Give --threshold {result.threshold!r} to {commands}, with the options used here."
    return "\n".join(
        [
            *lines,
            "",
            f"It is now the threshold of {result.stored_in}." if result.stored_in else use,
            "It was fitted to this footage, so expect a few more alarms on new footage.",
            *["Give --violent clips to see how many events it misses."] * (not recall),
        ]
    )


def _cameras(sources: list[str], *, is_device: bool) -> dict[str, str]:
    from xdeval.video.detect.watching import camera_name, named_sources

    def split(text: str) -> tuple[str, str]:
        # A file or a lone device may have an equals sign of its own, as in video=Webcam.
        whole = os.path.exists(text) or (is_device and len(sources) == 1)
        match = None if whole else re.fullmatch(r"(\w[\w.-]*)=(.+)", text, re.S)
        return (match[1], match[2]) if match else (camera_name(text), text)

    pairs = list(map(split, sources))
    if repeated := first_repeat(name for name, _ in pairs):
        raise InputError(f"two sources are called {repeated}; name each, as in door=SOURCE")
    return named_sources(dict(pairs))


@contextmanager
def _stopping_on_signals() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, and the exit status. A second one acts as usual."""
    stop, received = threading.Event(), []

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(number: int, _: object) -> None:
        received.append(number)
        stop.set()
        restore()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        restore()
    if received:
        raise typer.Exit(128 + received[0])
