"""A progress bar with the time left, drawn on standard error when that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial


@contextmanager
def staged_progress() -> Iterator[Callable[[str, int, int], None] | None]:
    """One bar, which starts again whenever its label changes.

    A detector's own prints go to standard error meanwhile, since they would spoil --json.
    """
    with redirect_stdout(sys.stderr), _bar() if sys.stderr.isatty() else nullcontext() as report:
        yield report


@contextmanager
def _bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)

        def report(label: str, done: int, total: int) -> None:
            if label != bar.tasks[0].description:
                bar.reset(task, description=label, total=total, completed=done)
            bar.update(task, completed=done, total=total)

        yield report


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    with staged_progress() as report:
        yield partial(report, label) if report else None
