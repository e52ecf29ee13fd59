"""Turn SYSTEMS arguments and their options into loaded systems, and keep --out off the inputs."""

# SystemOptions turns some of its base's options into lists.
# mypy: disable-error-code="assignment"

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from xdeval.cli.options import ScoreOptions, option
from xdeval.cli.output import protect
from xdeval.errors import InputError, choose, first_repeat

if TYPE_CHECKING:
    from xdeval.evaluation.systems import System

# The options that each system may have a value of its own for, with their types.
_OWN_OPTIONS = {
    "smooth": float,
    "stride": int,
    "column": str,
    "list_file": Path,
    "order": str,
    "modality": str,
    "mode": str,
}
_Each = list[str] | None


@dataclass(frozen=True)
class SystemOptions(ScoreOptions):
    """VALUE is for every system, and NAME=VALUE for one."""

    smooth: Annotated[_Each, option("Smooth the scores with a Gaussian.", "[NAME=]SIGMA")] = None
    stride: Annotated[_Each, option("Frames to a score, if not 16 or 1.", "[NAME=]N")] = None
    column: Annotated[_Each, option("The column that holds the scores.", "[NAME=]COLUMN")] = None
    list_file: Annotated[
        _Each, option("The list that gives a flat vector's order.", "[NAME=]FILE", "--list")
    ] = None
    order: Annotated[
        _Each, option("A flat vector's order, such as official or name.", "[NAME=]ORDER")
    ] = None
    modality: Annotated[_Each, option("The input, such as rgb+audio.", "[NAME=]TEXT")] = None
    mode: Annotated[_Each, option("offline or online.", "[NAME=]MODE")] = None


def load(
    arguments: Sequence[str], reading: SystemOptions, out: Path | None = None
) -> list["System"]:
    from xdeval.evaluation.systems import (
        Seeds,
        default_names,
        input_paths,
        load_systems,
        with_options,
    )

    given = [_parse(argument) for argument in arguments]
    unnamed = iter(default_names([paths[0] for name, paths in given if not name]))
    names = [name or next(unnamed) for name, _ in given]
    if repeated := first_repeat(names):
        raise InputError(f"two systems are called {repeated}; for seeds, write NAME=A,B,C")
    own = _own_options(reading, names)
    shared: Any = {key: v for key, v in reading.keywords.items() if key not in _OWN_OPTIONS}
    sources = {
        name: with_options(with_options(Seeds(*paths), **own[name]), **own[""])
        for name, (_, paths) in zip(names, given, strict=True)
    }
    protect(out, (p for s in sources.values() for p in input_paths(with_options(s, **shared))))
    return load_systems(sources, **shared)


def _own_options(reading: SystemOptions, names: Sequence[str]) -> dict[str, Any]:
    """By the name of the system. Those for all systems have an empty name."""
    given: dict[str, dict[str, Any]] = {name: {} for name in ("", *names)}
    for key, kind in _OWN_OPTIONS.items():
        flag = "--" + key.removesuffix("_file")
        for name, text in (_split_setting(each, names) for each in getattr(reading, key) or ()):
            if key in given[name]:
                raise InputError(f"{flag} is given twice; for one system, write {flag} NAME=VALUE")
            try:
                given[name][key] = kind(text)
            except ValueError:
                wanted = "a whole number" if kind is int else "a number"
                raise InputError(f"{flag} takes {wanted}, not {text!r}; correct it") from None
    return given


def _split_setting(setting: str, names: Sequence[str]) -> tuple[str, str]:
    """The system that it is for, or nothing if it is for all, and the value."""
    for name in sorted(names, key=len, reverse=True):
        if setting.startswith(f"{name}="):
            return name, setting[len(name) + 1 :]
    if "=" in setting and not os.path.exists(setting):
        choose("system", setting.rpartition("=")[0], dict.fromkeys(names))
    return "", setting


def _parse(argument: str) -> tuple[str, list[str]]:
    """Names and paths may both hold `=`, so the split is where the rest names scores."""
    from xdeval.evaluation.systems import is_public

    if os.path.exists(argument) or "=" not in argument:
        return "", [argument]
    splits = [(argument[:at], argument[at + 1 :]) for at, c in enumerate(argument) if c == "="]
    for name, rest in splits:
        paths = _expand(rest)
        if all(os.path.exists(path) or is_public(path) for path in paths):
            return name, paths
    return splits[0][0], _expand(splits[0][1])


def _expand(text: str) -> list[str]:
    from xdeval.evaluation.systems import expand

    parts = [text] if os.path.exists(os.path.expanduser(text)) else text.split(",")
    return [path for part in parts for path in expand(part)]
