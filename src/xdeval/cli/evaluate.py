from typing import Annotated

import typer

from xdeval.cli import systems
from xdeval.cli.options import Describing, Intervals, Published, Reading
from xdeval.cli.output import Output, json_text


def evaluate(
    scores: Annotated[
        str, typer.Argument(metavar="SCORES", help="A score file or folder, or NAME=A,B,C.")
    ],
    output: Output,
    reading: Reading,
    describing: Describing,
    intervals: Intervals,
    published: Published = False,
) -> None:
    """Score one system: AP, step AP and ROC AUC, with intervals.

    Example: xdeval eval scores.npy
    """
    from xdeval.evaluation.compare import compare_systems
    from xdeval.report.terminal import evaluation_summary

    loaded = systems.load([scores], reading, describing, output.out)
    comparison = compare_systems(loaded, intervals.over(loaded[0].benchmark))
    (result,) = comparison.systems
    if output.form == "json":
        output.write(json_text(result.to_dict()))
    elif output.form == "terminal" and not published:
        output.write(evaluation_summary(result))
    else:
        from xdeval.report.tables.comparison import comparison_table

        output.show(result.to_dict(), comparison_table(comparison, published=published))
