"""What the caller of `train` or `ablate` asked for, in keywords and in a TOML file."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from xdeval.benchmark import LabelChoice
from xdeval.benchmark.classes import normal_words
from xdeval.errors import InputError, first_repeat, naming
from xdeval.features.index import Sources, absolute_sources
from xdeval.files import open_text
from xdeval.methods.settings import as_list
from xdeval.timebase import SNIPPET_FRAMES

Report = Callable[[str, int, int], None]
"""Called with what is being done, how much is done, and the total."""

MAX_SEEDS = 1000

_PATHS = ("annotations", "lengths", "manifest", "store")
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys([*_PATHS, "init"], (str | os.PathLike, "a path")),
    **dict.fromkeys(
        ["benchmark", "protocol", "label_unit", "recipe", "device", "cluster"], (str, "text")
    ),
    **dict.fromkeys(
        ["partial", "synthetic", "overwrite", "allow_training_videos"],
        (bool, "true or false, with no quotes"),
    ),
    **dict.fromkeys(["stride", "workers", "seed"], (int, "a whole number")),
    "fps": (int | float, "a number"),
    "settings": (Mapping, "a table of settings"),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """Paths are absolute, so that any worker finds them."""

    features: tuple[str, ...]
    labels: LabelChoice = field(default_factory=LabelChoice)
    manifest: str | None = None
    stride: int | None = SNIPPET_FRAMES
    partial: bool = False
    synthetic: bool = False
    allow_training_videos: bool = False
    modalities: tuple[str, ...] = ()
    """Empty for the detector's own streams, else rgb and audio, else every stream found."""
    recipe: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that differ from the recipe's. The values may be text."""
    init: str | None = None
    seeds: tuple[int, ...] = (0,)
    store: str | None = None
    device: str | None = None
    overwrite: bool = False
    workers: int = 1
    cluster: str | None = None

    @classmethod
    def of(cls, features: Sources, options: Mapping[str, Any], *, seeds: int = 1) -> "Request":
        """Any keyword that is no option of ours is a setting, as is all of `settings`."""
        given = {name: v for name, v in options.items() if v is not None or name == "stride"}
        _require_types(given)
        if config := given.pop("config", None):
            saved = read_config(Path(config))
            given = (
                saved | given | {"settings": saved.get("settings", {}) | given.get("settings", {})}
            )
        for name in (*_PATHS, "init"):
            if name in given and (name != "init" or os.path.exists(given[name])):
                given[name] = os.path.abspath(os.path.expanduser(given[name]))
        if (normal := given.get("normal")) is not None:
            given["normal"] = normal_words(normal if isinstance(normal, Iterable) else str(normal))
        given["seeds"] = _seeds(given.get("seeds", seeds), given.pop("seed", 0))
        given["modalities"] = tuple(map(str, as_list(given.get("modalities", ()))))
        labels = LabelChoice(
            **{each.name: given.pop(each.name, None) for each in fields(LabelChoice)}
        )
        explicit = given.pop("settings", {})
        ours = {each.name for each in fields(cls)} - {"features", "labels"}
        return cls(
            features=absolute_sources(features),
            labels=labels,
            settings={name: v for name, v in given.items() if name not in ours} | dict(explicit),
            **{name: value for name, value in given.items() if name in ours},
        )


def read_config(path: Path) -> dict[str, Any]:
    with naming(path), open_text(path) as text:
        try:
            values = {k.replace("-", "_"): v for k, v in tomllib.loads(text.read()).items()}
        except (ValueError, RecursionError) as error:
            raise InputError(f"is not TOML ({error}); write lines such as epochs = 20") from None
        _require_types(values)
    return values


def _require_types(given: Mapping[str, Any]) -> None:
    """The text "false" would otherwise count as true."""
    for name, (kind, description) in _TYPES.items():
        value = given.get(name)
        if value is not None and not (
            isinstance(value, kind) and (kind is bool) == isinstance(value, bool)
        ):
            raise InputError(f"{name} must be {description}, not {value!r}")


def _seeds(seeds: Any, first: int) -> tuple[int, ...]:
    """A count of seeds from the first, or the seeds themselves."""
    try:
        numbers: Sequence[int] = [int(str(seed)) for seed in as_list(seeds)]
        if len(numbers) == 1 and not isinstance(seeds, list | tuple):
            numbers = range(first, first + min(numbers[0], MAX_SEEDS + 1))
    except ValueError:
        numbers = []
    if not 0 < len(numbers) <= MAX_SEEDS or min(numbers) < 0 or first_repeat(map(str, numbers)):
        raise InputError(
            f"`seeds=` takes a count from 1 to {MAX_SEEDS}, or distinct seeds such as 0,1,2; "
            "for one particular seed, give `seed=`"
        )
    return tuple(numbers)
