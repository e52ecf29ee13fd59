from typing import Annotated

import typer

from xdeval.cli.options import Json, Reading, ScoresPath, option
from xdeval.cli.output import print_json


def events(
    scores: ScoresPath,
    reading: Reading,
    threshold: Annotated[
        float | None, option("Raise an alarm at this score or more (0.5 by default).", "SCORE")
    ] = None,
    budget: Annotated[
        float | None, option("Find the threshold for this many false alarms an hour.", "RATE")
    ] = None,
    as_json: Json = False,
) -> None:
    """Count events caught, their delay, and false alarms per hour.

    Example: xdeval events scores.npy --budget 2
    """
    from xdeval.evaluation.events import evaluate_events
    from xdeval.report.terminal import events_summary

    result = evaluate_events(scores, threshold=threshold, budget=budget, **reading.keywords)
    if as_json:
        print_json(result.to_dict())
    else:
        typer.echo(events_summary(result), nl=False)
