"""The commands, in the order that --help lists them."""

from collections.abc import Callable
from typing import Annotated

import typer

from xdeval.cli import (
    ablate,
    audit,
    breakdown,
    calibrate,
    check,
    compare,
    convert,
    data,
    demo,
    detect,
    detectors,
    evaluate,
    events,
    extract,
    labels,
    plot,
    report,
    reproduce,
    run,
    segments,
    stream,
    train,
)
from xdeval.cli.options import with_option_groups
from xdeval.version import __version__


def _group(description: str, commands: dict[str, Callable[..., None]]) -> typer.Typer:
    group = typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, command in commands.items():
        summary = (command.__doc__ or "").partition("\n")[0]
        group.command(name, short_help=summary)(with_option_groups(command))
    return group


app = _group(
    "Evaluate violence detectors on the XD-Violence benchmark.\n\nExample: xdeval demo",
    {
        "demo": demo.demo,
        "eval": evaluate.evaluate,
        "compare": compare.compare,
        "breakdown": breakdown.breakdown,
        "events": events.events,
        "segments": segments.segments,
        "report": report.report,
        "convert": convert.convert,
        "labels": labels.labels,
        "reproduce": reproduce.reproduce,
        "detectors": detectors.detectors,
        "run": run.run,
        "audit": audit.audit,
        "train": train.train,
        "ablate": ablate.ablate,
        "extract": extract.extract,
        "detect": detect.detect,
        "calibrate": calibrate.calibrate,
        "stream": stream.stream,
    },
)
app.add_typer(
    _group(
        "Draw a figure for a paper.\n\nExample: xdeval plot curves scores.npy --out curves.pdf",
        {"curves": plot.curves, "classes": plot.classes, "timeline": plot.timeline},
    ),
    name="plot",
)
app.add_typer(
    _group(
        "Fetch the pinned public files, or check features.\n\nExample: xdeval data fetch",
        {"fetch": data.fetch, "check": check.check},
    ),
    name="data",
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"xdeval {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass
