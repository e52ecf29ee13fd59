"""The commands, in the order that --help lists them."""

from importlib import import_module
from typing import Annotated

import typer

from xdeval.cli.options import with_option_groups
from xdeval.version import __version__

# Each command's function, as MODULE.FUNCTION in this package.
COMMANDS = {
    "demo": "demo.demo",
    "eval": "evaluate.evaluate",
    "compare": "compare.compare",
    "breakdown": "breakdown.breakdown",
    "events": "events.events",
    "segments": "segments.segments",
    "report": "report.report",
    "convert": "convert.convert",
    "labels": "labels.labels",
    "reproduce": "reproduce.reproduce",
    "detectors": "detectors.detectors",
    "run": "run.run",
    "audit": "audit.audit",
    "train": "train.train",
    "ablate": "ablate.ablate",
    "extract": "extract.extract",
    "detect": "detect.detect",
    "calibrate": "calibrate.calibrate",
    "stream": "stream.stream",
}
GROUPS = {
    "plot": (
        "Draw a figure for a paper.\n\nExample: xdeval plot curves scores.npy --out curves.pdf",
        {"curves": "plot.curves", "classes": "plot.classes", "timeline": "plot.timeline"},
    ),
    "data": (
        "Fetch the pinned public files, or check features.\n\nExample: xdeval data fetch",
        {"fetch": "data.fetch", "check": "check.check"},
    ),
}


def make_app(first_word: str = "") -> typer.Typer:
    """If the first word is a command, only that is built, which starts it sooner."""
    alone = first_word in COMMANDS
    app = _group(
        "Evaluate violence detectors on the XD-Violence benchmark.\n\nExample: xdeval demo",
        {first_word: COMMANDS[first_word]} if alone else COMMANDS,
    )
    for name, group in () if alone else GROUPS.items():
        app.add_typer(_group(*group), name=name)
    app.callback()(_root)
    return app


def _group(description: str, commands: dict[str, str]) -> typer.Typer:
    group = typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, place in commands.items():
        module, function = place.split(".")
        command = getattr(import_module(f"xdeval.cli.{module}"), function)
        summary = command.__doc__.partition("\n")[0]
        group.command(name, short_help=summary)(with_option_groups(command))
    return group


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"xdeval {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass
