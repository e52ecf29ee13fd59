"""The commands that train."""

import shlex
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from xdeval.cli.options import (
    AllowTrainingVideos,
    Cluster,
    Device,
    FeatureFolders,
    Json,
    LabelOptions,
    Partial,
    Segments,
    Stride,
    option,
    time_grid,
)
from xdeval.cli.output import (
    Output,
    announce,
    as_flags,
    print_json,
    protect,
    staged_progress,
    terminal_text,
)
from xdeval.errors import InputError, counted, first_repeat

if TYPE_CHECKING:
    from xdeval.training.api import Training
    from xdeval.training.estimate import HeldOutEstimate

Text = str | None

_MISTAKES_SHOWN = 10


@dataclass(frozen=True)
class TrainingOptions(LabelOptions):
    """None means not given, so that the TOML file and then the recipe decide."""

    recipe: Annotated[Text, option("A named set of settings, such as paper.", "NAME")] = None
    modalities: Annotated[Text, option("Streams, such as rgb,audio.", "LIST")] = None
    branches: Annotated[Text, option("Any of holistic,localized,score.", "LIST")] = None
    seeds: Annotated[Text, option("How many seeds, or which: 3 or 0,1,2.", "N|LIST")] = None
    seed: Annotated[int | None, option("The first seed (0 by default).", "N")] = None
    epochs: Annotated[int | None, option("Passes over the training videos.", "N")] = None
    learning_rate: Annotated[float | None, option("Adam's first rate.", "RATE")] = None
    select: Annotated[
        Text, option("The epoch to keep: last, val, or test (marked as such).", "HOW")
    ] = None
    precision: Annotated[Text, option("auto, float32 or bfloat16.", "NAME")] = None
    changes: Annotated[
        list[str] | None, option("Any other setting. May be repeated.", "NAME=VALUE", "--set")
    ] = None
    config: Annotated[Path | None, option("Settings in TOML; options win.", "FILE")] = None
    init: Annotated[Text, option("Fine-tune this run, checkpoint or release.", "DETECTOR")] = None
    manifest: Annotated[Path | None, option("A CSV of video,label for own videos.", "FILE")] = None
    stride: Stride = None
    segments: Segments = False
    partial: Partial = False
    allow_training_videos: AllowTrainingVideos = False
    store: Annotated[Path | None, option("Where to pack features, if not the cache.", "DIR")] = None
    device: Device = None
    workers: Annotated[int | None, option("Runs at once, in local processes.", "N")] = None
    cluster: Cluster = None
    overwrite: Annotated[bool, option("Replace runs that are there.", None, "--overwrite")] = False

    def __post_init__(self) -> None:
        from xdeval.executors import keep_freed_memory

        keep_freed_memory()

    def keywords(self) -> dict[str, Any]:
        given = {k: v for k, v in vars(self).items() if v is not None and v is not False}
        given |= time_grid(self.stride, given.pop("segments", False))
        given["settings"] = _pairs("--set", given.pop("changes", ()), "dropout=0.5")
        return given


def _pairs(flag: str, texts: Sequence[str], example: str) -> dict[str, str]:
    pairs = [[part.strip() for part in text.split("=", 1)] for text in texts]
    if any(len(pair) < 2 for pair in pairs):
        raise InputError(f"{flag} takes a setting's name and value, as in {flag} {example}")
    if repeated := first_repeat(name for name, _ in pairs):
        raise InputError(f"{flag} names {repeated} twice; keep one")
    return {pair[0]: pair[1] for pair in pairs}


def train(
    detector: Annotated[
        str,
        typer.Argument(
            metavar="DETECTOR", help="A method from `xdeval detectors`, or package.module:name."
        ),
    ],
    features: FeatureFolders,
    out: Annotated[Path, option("The run's folder. The same command resumes it.", "DIR")],
    options: TrainingOptions,
    as_json: Json = False,
) -> None:
    """Train a detector from video-level labels, and evaluate it.

    Example: xdeval train hlnet --features xd-features --seeds 3 --out runs/hlnet
    """
    from xdeval.evaluation.results import Comparison
    from xdeval.report.results import comparison_table
    from xdeval.report.table import printable
    from xdeval.training import api

    with staged_progress() as report:
        result = api.train(detector, features, out, report=report, **options.keywords())
    if as_json:
        print_json(result.to_dict())
        return
    for run in result.runs:
        chosen = ", chosen on the test set" * run["selected_on_test"]
        typer.echo(
            f"Seed {run['seed']}: kept epoch {run['epoch']}{chosen}, loss {run['loss']:.4f}; "
            f"{run['training_videos']:,} videos, {run['seconds']:.0f} s"
        )
    for note in result.runs[0]["notes"]:
        typer.echo(printable(as_flags(note)))
    if result.evaluations:
        table = comparison_table(Comparison(tuple(result.evaluations.values()), (), ()))
        typer.echo("\n" + terminal_text(table), nl=False)
    elif result.estimates:
        typer.echo("\n" + "\n".join(map(printable, _estimate_lines(result))))
    else:
        typer.echo(
            "Nothing was evaluated. That needs test videos with features and labels or, for your "
            "own videos, two or more groups of each label that it has not been trained on."
        )
    announce(out)
    if not result.evaluations:
        typer.echo(f"Next: {_next_command(result, features)}", err=True)


def _estimate_lines(result: "Training") -> list[str]:
    from xdeval.evaluation.systems import TRAINED_ON_TEST_NOTE

    found, run = result.estimates[0], result.runs[0]
    ends = ", 95% interval {:.1f} to {:.1f}".format(*found.interval) if found.interval else ""
    precision = "undefined" if found.precision is None else f"{found.precision:.1f}%"
    lines = [
        f"Held out in {found.held_out}: {counted(found.videos, 'video')} in "
        f"{counted(found.groups, 'group')}, each scored by its highest snippet.",
        f"ROC AUC {found.roc_auc:.1f}{ends}.",
    ]
    if len(areas := [each.roc_auc for each in result.estimates]) > 1:
        lines.append(
            f"These figures are seed {run['seed']}'s. Over {len(areas)} seeds, the ROC AUC is "
            f"{statistics.mean(areas):.1f} ± {statistics.stdev(areas):.1f}."
        )
    if found.trained_on_test:
        lines.append(TRAINED_ON_TEST_NOTE)
    if not found.better_than_chance:
        lines.append(
            "THIS IS NO BETTER THAN CHANCE, as far as these videos can show. Check the labels, "
            "and add videos from more sources, before you rely on it."
        )
    lines += [
        f"Precision {precision} and recall {found.recall:.1f}%. The run's threshold is "
        f"{run['threshold']:.3g}.",
        "",
        "          flagged  not flagged",
        f"violent {found.caught:>9,} {found.missed:>12,}",
        f"normal  {found.false_alarms:>9,} {found.passed:>12,}",
    ]
    return lines + _mistake_lines(found)


def _mistake_lines(found: "HeldOutEstimate") -> list[str]:
    if not found.mistakes:
        return []
    lines = [
        f"  {'missed' if each.violent else 'false alarm':<11}  {each.score:.3f}  {each.video}"
        for each in found.mistakes[:_MISTAKES_SHOWN]
    ]
    more = len(found.mistakes) - len(lines)
    rest = [f"  and {more:,} more, which the run's result.json lists"] * bool(more)
    return ["", "It got these wrong:", *lines, *rest]


def _next_command(result: "Training", features: list[str]) -> str:
    run = Path(result.folder, f"seed-{result.runs[0]['seed']}" * (len(result.runs) > 1))
    if result.runs[0]["extracted"]:
        return shlex.join(["xdeval", "detect", "VIDEO", "--detector", str(run)])
    folders = [part for folder in features for part in ("--features", folder)]
    return shlex.join(
        ["xdeval", "run", str(run), *folders, "--split", "all", "--out", "scores.npz"]
    )


def ablate(
    table: Annotated[
        str,
        typer.Argument(
            metavar="DETECTOR",
            help="A detector, or the paper's table modalities, branches, baselines or online.",
        ),
    ],
    features: FeatureFolders,
    output: Output,
    options: TrainingOptions,
    vary: Annotated[
        list[str] | None, option("A setting and its values. May be repeated.", "NAME=A,B")
    ] = None,
    runs: Annotated[Path, option("Where the runs go. Tables share them.", "DIR")] = Path(
        "ablation"
    ),
) -> None:
    """Train a detector with each combination of settings, and compare them over three seeds.

    Example: xdeval ablate hlnet --vary dropout=0.6,0.3 --features xd-features --out table.tex
    """
    from xdeval.training import ablation

    protect(output.out, [options.annotations, options.lengths, options.manifest, options.config])
    values = _pairs("--vary", vary or (), "dropout=0.6,0.3")
    with staged_progress() as report:
        result = ablation.ablate(
            table, features, runs, vary=values, report=report, **options.keywords()
        )
    output.show(result.to_dict(), result.to_table())
