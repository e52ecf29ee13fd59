"""The commands, in the order that --help lists them."""

from importlib import import_module
from typing import Annotated

import typer

from xdeval.cli.options import with_option_groups
from xdeval.version import __version__

# Each command's function, as MODULE.FUNCTION in this package.
COMMANDS = {
    "demo": "starting.demo",
    "eval": "evaluating.evaluate",
    "compare": "evaluating.compare",
    "breakdown": "evaluating.breakdown",
    "events": "evaluating.events",
    "segments": "evaluating.segments",
    "table": "evaluating.table",
    "report": "figures.report",
    "convert": "evaluating.convert",
    "labels": "evaluating.labels",
    "reproduce": "evaluating.reproduce",
    "detectors": "models.detectors",
    "run": "models.run",
    "audit": "models.audit",
    "train": "training.train",
    "ablate": "training.ablate",
    "extract": "video.extract",
    "detect": "video.detect",
    "calibrate": "video.calibrate",
    "stream": "video.stream",
}
GROUPS = {
    "plot": (
        "Draw a figure for a paper.\n\nExample: xdeval plot curves scores.npy --out curves.pdf",
        {"curves": "figures.curves", "classes": "figures.classes", "timeline": "figures.timeline"},
    ),
    "data": (
        "Fetch the pinned public files, or check features.\n\nExample: xdeval data fetch",
        {"fetch": "starting.fetch", "check": "models.check"},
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
