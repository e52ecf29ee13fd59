"""The command line: the only place that prints or exits.

Command modules import NumPy and the rest inside their functions, so that --help stays quick.
"""

import atexit
import gc
import sys

import typer

from xdeval.cli.app import make_app
from xdeval.cli.output import as_flags
from xdeval.errors import XdevalError


def main() -> None:
    # Imports make many objects and no garbage. Collecting them took a fifth of `eval`'s time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        make_app(*sys.argv[1:2])(prog_name="xdeval")
    except XdevalError as error:
        typer.echo(f"error: {as_flags(str(error))}", err=True)
        sys.exit(2)
    except MemoryError:
        typer.echo("error: out of memory; free some, or use a smaller input", err=True)
        sys.exit(2)
