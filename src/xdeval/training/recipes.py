"""How each detector is trained: rows of settings, any of which can be overridden."""

import math
import reprlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from xdeval.errors import InputError, choose, naming
from xdeval.files import open_text

BRANCH_LETTERS = {"H": "holistic", "L": "localized", "S": "score"}
_CHOICES = {"select": ("last", "val", "test"), "precision": ("auto", "float32", "bfloat16")}
_ABOVE_ZERO = (
    "min_steps",
    "epochs",
    "batch_size",
    "learning_rate",
    "localized_scale",
    "max_snippets",
    "nu",
)
_BELOW_ONE = ("dropout", "validation_share", "nu")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are those of HL-Net's released code."""

    epochs: int = 50
    batch_size: int = 128
    min_steps: int = 1
    """Batches shrink so that an epoch has at least about this many steps."""
    max_snippets: int = 200
    learning_rate: float = 1e-4
    decay_after: tuple[int, ...] = (9,)
    """The rate is divided by 10 after each of these many epochs."""
    weight_decay: float = 0.0
    dropout: float = 0.6
    select: str = "last"
    validation_share: float = 0.1
    precision: str = "auto"
    branches: tuple[str, ...] = tuple(BRANCH_LETTERS.values())
    localized_scale: float = math.e
    online_rate_factor: float = 0.5
    distillation: float = 5.0
    smoothness: float = 8e-5
    sparsity: float = 8e-5
    nu: float = 0.1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _CHOICES:
                choose(name, value, dict.fromkeys(_CHOICES[name]))
            elif isinstance(value, int | float):
                low, high = name in _ABOVE_ZERO, name in _BELOW_ONE
                if not 0 <= value < (1 if high else math.inf) or (low and value == 0):
                    bounds = ("above 0" if low else "0 or more") + " and below 1" * high
                    raise InputError(f"{name} must be {bounds}, not {value}")

    def rate_factor(self, epoch: int) -> float:
        """For an epoch counted from 1."""
        return 0.1 ** sum(epoch > after for after in self.decay_after)


_COMMON = {"min_steps", "epochs", "batch_size", "max_snippets", "select", "validation_share"}
_GRADIENTS = _COMMON | {"learning_rate", "decay_after", "weight_decay"}
_HLNET = {"dropout", "branches", "localized_scale", "online_rate_factor", "distillation"}


@dataclass(frozen=True)
class Method:
    recipes: dict[str, Recipe]
    settings: set[str]
    """The fields of Recipe that have an effect on it."""


def _one_recipe(settings: set[str], **values: Any) -> Method:
    return Method({"release": Recipe(precision="float32", **values)}, settings)


METHODS = {
    "hlnet": Method(
        {
            "release": Recipe(),
            "paper": Recipe(
                learning_rate=1e-3,
                decay_after=(10, 30),
                dropout=0.7,
                localized_scale=1.0,
                online_rate_factor=1.0,
            ),
            # The others lower the rate before a few dozen videos have taught anything.
            "small": Recipe(learning_rate=1e-3, decay_after=(40,), min_steps=8),
        },
        _GRADIENTS | _HLNET | {"precision"},
    ),
    "svm": _one_recipe(_COMMON | {"weight_decay"}, epochs=5, weight_decay=0.01),
    "ocsvm": _one_recipe(_COMMON | {"nu"}, epochs=5),
    "hasan": _one_recipe(_GRADIENTS, epochs=20, batch_size=32, learning_rate=1e-3, decay_after=()),
    "sultani": _one_recipe(
        _GRADIENTS | {"dropout", "smoothness", "sparsity"},
        epochs=20,
        batch_size=60,
        learning_rate=1e-3,
        decay_after=(),
    ),
}
OWN_MODULE = Method(
    {name: replace(each, precision="float32") for name, each in METHODS["hlnet"].recipes.items()},
    _GRADIENTS | {"precision"},
)


def method_of(detector: str) -> Method:
    return OWN_MODULE if ":" in detector else choose("trainable detector", detector, METHODS)


def make_recipe(detector: str, name: str, overrides: Mapping[str, Any]) -> Recipe:
    """Values may be text, as on a command line. A setting that would do nothing is an error."""
    method = method_of(detector)
    recipe = choose(f"{detector} recipe", name, method.recipes)
    usable = {each.name: each for each in fields(Recipe) if each.name in method.settings}
    changes = {}
    for key, value in overrides.items():
        setting = choose(f"{detector} setting", key.replace("-", "_"), usable).name
        try:
            changes[setting] = _convert(setting, value, getattr(Recipe, setting))
        except (ValueError, TypeError, RecursionError):
            example = getattr(Recipe, setting)
            shown = ",".join(map(str, example)) if isinstance(example, tuple) else example
            raise InputError(
                f"{setting} cannot be {reprlib.repr(value)}; an example is {shown}"
            ) from None
    return replace(recipe, **changes)


def read_config(path: Path) -> dict[str, Any]:
    with naming(path), open_text(path) as text:
        try:
            return {k.replace("-", "_"): v for k, v in tomllib.loads(text.read()).items()}
        except (ValueError, RecursionError) as error:
            raise InputError(f"is not TOML ({error}); write lines such as epochs = 20") from None


def as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.replace("+", " ").replace(",", " ").strip("[]()").split()
    return list(value) if isinstance(value, list | tuple) else [value]


def _convert(setting: str, value: Any, example: Any) -> Any:
    if setting == "branches":
        named = {BRANCH_LETTERS.get(str(part).upper(), part) for part in as_list(value)}
        if not named or not named <= set(example):
            raise ValueError
        return tuple(branch for branch in example if branch in named)
    if isinstance(example, tuple):
        return tuple(int(str(part)) for part in as_list(value))
    return type(example)(str(value))
