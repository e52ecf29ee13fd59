"""Turn SYSTEMS arguments into loaded systems."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdeval.cli.options import ScoreOptions, Traits
from xdeval.cli.output import protect_inputs
from xdeval.errors import InputError, choose, first_repeat

if TYPE_CHECKING:
    from xdeval.evaluation.systems import System


def load(
    arguments: Sequence[str], reading: ScoreOptions, traits: Traits, out: Path | None = None
) -> list["System"]:
    from xdeval.align import Options
    from xdeval.evaluation.systems import Seeds, System, default_names, on_common_videos

    given = [_parse(argument) for argument in arguments]
    inputs = [path for _, paths in given for path in paths]
    protect_inputs(out, [*inputs, reading.annotations, reading.lengths, reading.list_file])
    unnamed = iter(default_names([paths[0] for name, paths in given if not name]))
    names = [name or next(unnamed) for name, _ in given]
    if repeated := first_repeat(names):
        raise InputError(f"two systems are called {repeated}; for seeds, write NAME=A,B,C")
    options: dict[str, Any] = dict.fromkeys(names, Options(**reading.keywords))
    for trait, settings in vars(traits).items():
        for setting in settings or ():
            only, _, value = setting.rpartition("=")
            for name in [only] if only else names:
                options[name] = replace(choose("system", name, options), **{trait: value})
    systems = [
        System.load(Seeds(*paths), options[name], name)
        for name, (_, paths) in zip(names, given, strict=True)
    ]
    return on_common_videos(systems, partial=reading.partial)


def _parse(argument: str) -> tuple[str, list[str]]:
    """Names and paths may both hold `=`, so the split is where the rest names files."""
    if os.path.exists(argument) or "=" not in argument:
        return "", [argument]
    splits = [(argument[:at], argument[at + 1 :]) for at, c in enumerate(argument) if c == "="]
    for name, rest in splits:
        paths = _expand(rest)
        if all(map(os.path.exists, paths)):
            return name, paths
    return splits[0][0], _expand(splits[0][1])


def _expand(text: str) -> list[str]:
    text = os.path.expanduser(text)
    if os.path.exists(text):
        return [text]
    parts = [os.path.expanduser(part) for part in text.split(",")]
    return [path for part in parts for path in sorted(glob.glob(part)) or [part]]
