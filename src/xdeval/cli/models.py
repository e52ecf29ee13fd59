"""The commands that run detectors on features, and check those."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from xdeval.cli.options import (
    AllowTrainingVideos,
    DetectorName,
    Device,
    FeatureFolders,
    Intervals,
    Json,
    LabelOptions,
    ModeName,
    Partial,
    PrecisionName,
    Segments,
    StreamList,
    Stride,
    Window,
    option,
    time_grid,
)
from xdeval.cli.output import (
    announce,
    as_flags,
    print_json,
    progress_bar,
    protect,
    terminal_text,
)
from xdeval.errors import InputError, counted
from xdeval.files import require_writable

if TYPE_CHECKING:
    from xdeval.detectors.audit import Audit
    from xdeval.features.check import StreamSummary


@dataclass(frozen=True)
class FeatureOptions(LabelOptions):
    """Which videos the features are of, and how many frames a row covers."""

    split: Annotated[
        Literal["test", "all"], option("all: every video found, with no labels.", "test|all")
    ] = "test"
    stride: Stride = None
    segments: Segments = False

    @property
    def keywords(self) -> dict[str, Any]:
        unlabelled = {"benchmark": None} if self.split == "all" else {}
        return self.given | unlabelled | time_grid(self.stride, self.segments)


@dataclass(frozen=True)
class Running:
    features: FeatureFolders
    mode: ModeName = None
    window: Window = None
    device: Device = None
    streams: StreamList = None
    partial: Partial = False
    allow_training_videos: AllowTrainingVideos = False


def detectors(as_json: Json = False) -> None:
    """List the built-in methods: which have released weights, and which can be trained.

    Example: xdeval detectors
    """
    from xdeval.methods import METHODS, RELEASED_STREAMS, RELEASES, TRAINABLE
    from xdeval.report.table import Cell, Column, Row, Table

    if as_json:
        released = [
            {
                "name": name,
                "title": METHODS[name].title,
                "modes": METHODS[name].modes,
                "streams": RELEASED_STREAMS,
                "licence": release.licence,
                "source": release.source,
                "checkpoint": vars(release.checkpoint),
            }
            for name, release in RELEASES.items()
        ]
        trainable = [
            {"name": name, "title": row.title, "modes": row.modes}
            for name, row in TRAINABLE.items()
        ]
        print_json({"detectors": released, "trainable": trainable})
        return
    rows = [
        (
            name,
            ", ".join(row.modes),
            "yes" * row.trainable,
            *((row.release.source, row.release.licence) if row.release else ("", "")),
        )
        for name, row in METHODS.items()
    ]
    streams = " and ".join(f"{name} ({width} wide)" for name, width in RELEASED_STREAMS.items())
    titles = ("Name", "Modes", "Trains", "Released weights", "Their licence")
    table = Table(
        caption="Built-in methods.",
        columns=[Column(title, ()) for title in titles],
        rows=[Row(list(map(Cell, row))) for row in rows],
        notes=[
            f"The released weights take {streams}.",
            "The detector prompts needs no training, and is online.",
            "Any detector also runs online with --window.",
        ],
    )
    typer.echo(terminal_text(table), nl=False)


def run(
    detector: DetectorName,
    running: Running,
    videos: FeatureOptions,
    intervals: Intervals,
    out: Annotated[Path | None, option("Save the scores in an .npz file.", "FILE")] = None,
    precision: PrecisionName = None,
    as_json: Json = False,
) -> None:
    """Score the test videos with a detector, and evaluate the scores.

    Example: xdeval run hlnet --features xd-features --mode online --out scores.npz
    """
    from xdeval.align import Options
    from xdeval.detectors.run import Scoring
    from xdeval.evaluation.compare import evaluate_system
    from xdeval.evaluation.measuring import require_resamples
    from xdeval.evaluation.systems import System
    from xdeval.report.terminal import evaluation_summary
    from xdeval.scores import save_scores

    # Whatever can be refused is refused before the long part.
    _check_output(out, detector, videos)
    require_resamples(intervals.resamples, intervals.resample_by, intervals.seed)
    with progress_bar("Scoring") as progress:
        options = vars(running) | videos.keywords
        scoring = Scoring.of(detector, precision=precision or "float32", **options)
        labels, scores = scoring.benchmark, scoring.run(progress)
    if out:
        save_scores(scores, out)
        announce(out, f": {counted(len(scores.values), 'video')}")
    if labels and labels.violent.any():
        window = f" over {counted(running.window, 'snippet')}" if running.window else ""
        system = System.load(
            scores,
            Options(benchmark=labels, partial=running.partial),
            scoring.detector.name + window,
        )
        result = evaluate_system(system, intervals.over(system.benchmark))
        if as_json:
            print_json(result.to_dict())
        else:
            typer.echo(evaluation_summary(result), nl=False)
        return
    if not out:
        raise InputError("none of these videos is violent, so AP is undefined; add --out FILE")
    if labels:
        typer.echo("None of these videos is violent, so there is no AP.", err=True)
    if as_json:
        print_json({"out": str(out), "videos": len(scores.values)})


def _check_output(out: Path | None, detector: str, videos: FeatureOptions) -> None:
    if out is None:
        if videos.split == "all":
            raise InputError(
                "--split all only scores the videos; add --out FILE to keep the scores"
            )
        return
    if out.suffix.lower() != ".npz":
        raise InputError(f"{out}: scores are saved as .npz; end the name with that")
    protect(out, [detector, videos.annotations, videos.lengths])
    require_writable(out)


def audit(
    detector: DetectorName,
    running: Running,
    videos: FeatureOptions,
    intervals: Intervals,
    as_json: Json = False,
) -> None:
    """Test whether a detector looks ahead, and which inputs it relies on.

    The exit status is 1 if an online run uses the future.

    Example: xdeval audit hlnet --features xd-features --mode online
    """
    from xdeval.detectors.audit import audit_detector
    from xdeval.report.results import comparison_table

    settings = vars(running) | videos.keywords
    with progress_bar("Auditing") as progress:
        result = audit_detector(detector, progress=progress, **vars(intervals), **settings)
    if as_json:
        print_json(result.to_dict())
    else:
        typer.echo(f"{_causality(result)}\n")
        if result.reliance:
            typer.echo(terminal_text(comparison_table(result.reliance)), nl=False)
        else:
            typer.echo("Reliance on streams and crops is untested: it needs violent test videos.")
    if not result.passed:
        raise typer.Exit(1)


def _causality(result: "Audit") -> str:
    found, subject = result.causality, f"{result.detector}, {result.mode},"
    if found.causal:
        return f"Causal: in {found.trials} changes to the future, no past score of {subject} moved."
    at_least = "at least " if found.lookahead_snippets == found.tested_snippets else ""
    return (
        f"{'Not causal' if result.passed else 'LEAK'}: {subject} looks {at_least}"
        f"{counted(found.lookahead_snippets, 'snippet')} ahead, as seen in {found.video}.\n"
        f"Past scores moved by up to {found.largest_change:.2g}."
    )


def check(
    folders: Annotated[list[str], typer.Argument(metavar="[NAME=]DIR...", help="Feature folders.")],
    videos: FeatureOptions,
    streams: StreamList = None,
    as_json: Json = False,
) -> None:
    """Read every feature file, and list all that is missing or damaged.

    The exit status is 1 if anything is.

    Example: xdeval data check xd-features
    """
    from xdeval.features import check_features
    from xdeval.report.table import printable

    keywords: dict[str, Any] = {"benchmark": "xd-violence"} | videos.keywords
    with progress_bar("Reading") as progress:
        result = check_features(folders, streams=streams, progress=progress, **keywords)
    problems = result.problems
    if as_json:
        print_json(result.to_dict())
    else:
        kinds = Counter(problem.kind for problem in problems)
        tally = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        has_test_videos = any(stream.videos["test"] for stream in result.streams)
        lines = [
            *(f"{problem.kind}: {problem}" for problem in problems),
            *([""] if problems else []),
            *map(_describe, result.streams),
            *([] if has_test_videos else ["No test video, so no frame count was checked."]),
            f"{counted(len(problems), 'problem')}: {tally}." if problems else "No problems.",
        ]
        typer.echo("\n".join(printable(as_flags(line)) for line in lines))
    if problems:
        raise typer.Exit(1)


def _describe(stream: "StreamSummary") -> str:
    groups = [counted(count, f"{group} video") for group, count in stream.videos.items() if count]
    widths, crops = ("/".join(map(str, sizes)) or "?" for sizes in (stream.widths, stream.crops))
    noun = "crop" if crops == "1" else "crops"
    return (
        f"{stream.name}: {', '.join(groups)}; {counted(stream.rows, 'row')}, {widths} wide, "
        f"{crops} {noun}"
    )
