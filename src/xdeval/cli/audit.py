from typing import TYPE_CHECKING

import typer

from xdeval.cli.model_options import DetectorName, Running, Videos
from xdeval.cli.options import Intervals, Json
from xdeval.cli.output import print_json, terminal_text
from xdeval.cli.progress import progress_bar
from xdeval.errors import counted

if TYPE_CHECKING:
    from xdeval.harness import Audit


def audit(
    detector: DetectorName,
    running: Running,
    videos: Videos,
    intervals: Intervals,
    as_json: Json = False,
) -> None:
    """Test whether a detector looks ahead, and which inputs it relies on.

    The exit status is 1 if an online run uses the future.

    Example: xdeval audit hlnet --features xd-features --mode online
    """
    from xdeval.harness import audit_detector
    from xdeval.report.tables.comparison import comparison_table

    settings = running.keywords | videos.keywords(detector)
    with progress_bar("Auditing") as progress:
        loaded = running.load(detector)
        result = audit_detector(
            loaded, running.features, progress=progress, **vars(intervals), **settings
        )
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
