from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli.model_options import FeatureFolders
from xdeval.cli.options import Json, option
from xdeval.cli.output import announce, print_json, terminal_text
from xdeval.cli.progress import staged_progress
from xdeval.cli.training_options import TrainingOptions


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
    from xdeval.report.tables.comparison import comparison_table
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
