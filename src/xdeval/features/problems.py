"""What can be wrong with feature files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xdeval.errors import InputError, counted

Kind = Literal[
    "missing",
    "duplicate",
    "truncated",
    "unreadable",
    "non-finite",
    "wrong-width",
    "wrong-length",
    "wrong-crops",
    "time-grid",
]


@dataclass(frozen=True)
class Problem:
    kind: Kind
    stream: str
    video: str | None
    """None when the whole stream is at fault."""
    message: str
    path: Path | None = None

    def __str__(self) -> str:
        return f"{self.path or self.video or self.stream}: {self.message}"


class FeatureError(InputError):
    def __init__(self, problem: Problem, *others: Problem) -> None:
        super().__init__(problem, *others)
        self.problems = (problem, *others)

    def __str__(self) -> str:
        first, *others = self.problems
        more = f"\n`xdeval data check` lists this and {counted(len(others), 'more problem')}."
        return str(first) + (more if others else "")


def refuse_any(problems: Sequence[Problem]) -> None:
    if problems:
        raise FeatureError(*problems)
