"""The commands that train."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from xdeval.cli.options import (
    Cluster,
    Device,
    FeatureFolders,
    Fps,
    Json,
    Partial,
    Segments,
    Stride,
    option,
    time_grid,
)
from xdeval.cli.output import Output, announce, print_json, staged_progress, terminal_text
from xdeval.errors import InputError, choose

Text = str | None


@dataclass(frozen=True)
class TrainingOptions:
    """None means not given, so that the TOML file and then the recipe decide."""

    recipe: Annotated[
        Text, option("release, paper, or small (the default with --manifest).", "NAME")
    ] = None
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
    benchmark: Annotated[Text, option("xd-violence (the default) or ucf-crime.", "NAME")] = None
    protocol: Annotated[Text, option("official (the default), vadclip or lavad.", "NAME")] = None
    annotations: Annotated[Path | None, option("Your own test videos' labels.", "FILE")] = None
    fps: Fps = None
    stride: Stride = None
    segments: Segments = False
    partial: Partial = False
    store: Annotated[Path | None, option("Where to pack features, if not the cache.", "DIR")] = None
    device: Device = None
    workers: Annotated[int, option("Runs at once, in local processes.", "N")] = 1
    cluster: Cluster = None
    overwrite: Annotated[bool, option("Replace runs that are there.", None, "--overwrite")] = False

    def keywords(self) -> dict[str, Any]:
        from xdeval.training.recipes import Recipe

        given = {k: v for k, v in vars(self).items() if v is not None and v is not False}
        given |= time_grid(self.stride, given.pop("segments", False))
        for change in given.pop("changes", ()):
            name, equals, value = (part.strip() for part in change.partition("="))
            if not equals:
                raise InputError(f"--set {change}: give a recipe's setting, as in dropout=0.5")
            setting = choose("setting", name.replace("-", "_"), Recipe.__dataclass_fields__)
            given[setting.name] = value
        return given


def train(
    detector: Annotated[
        str,
        typer.Argument(
            metavar="DETECTOR", help="hlnet, svm, ocsvm, hasan, sultani or package.module:factory."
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
        typer.echo(note)
    if result.evaluations:
        table = comparison_table(Comparison(tuple(result.evaluations.values()), (), ()))
        typer.echo("\n" + terminal_text(table), nl=False)
    else:
        typer.echo("Nothing was evaluated: that needs test videos, with their features and labels.")
    announce(out)


def ablate(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="modalities, branches, baselines or online.")
    ],
    features: FeatureFolders,
    output: Output,
    options: TrainingOptions,
    runs: Annotated[Path, option("Where the runs go. Tables share them.", "DIR")] = Path(
        "ablation"
    ),
) -> None:
    """Rebuild one of the paper's tables, with three seeds a row by default.

    Example: xdeval ablate branches --features xd-features --out branches.tex
    """
    from xdeval.report.results import comparison_table
    from xdeval.training import ablation

    with staged_progress() as report:
        result = ablation.ablate(table, features, runs, report=report, **options.keywords())
    shown = comparison_table(
        result.comparison, differences=output.form != "terminal", in_paper=result.published
    )
    output.show(result.to_dict(), shown)
