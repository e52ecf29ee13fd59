from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli.model_options import FeatureFolders
from xdeval.cli.options import option
from xdeval.cli.output import Output
from xdeval.cli.progress import staged_progress
from xdeval.cli.training_options import TrainingOptions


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
    from xdeval.report.tables.comparison import comparison_table
    from xdeval.training import ablation

    with staged_progress() as report:
        result = ablation.ablate(table, features, runs, report=report, **options.keywords())
    shown = comparison_table(
        result.comparison, differences=output.form != "terminal", in_paper=result.published
    )
    output.show(result.to_dict(), shown)
