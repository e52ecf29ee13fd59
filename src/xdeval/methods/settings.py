"""The settings of training, and how any setting is read from text or from TOML.

A setting is a keyword parameter with a default: a field of Settings, or a parameter of a method's
constructor. A function in its `Annotated` type checks the value, and may put it in a usual form.
"""

import inspect
import math
import reprlib
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from xdeval.errors import InputError, choose

Parameters = Mapping[str, inspect.Parameter]


def _within(bounds: str, holds: Callable[[float], bool]) -> Callable[[float], float]:
    def check(value: float) -> float:
        if not (holds(value) and value < math.inf):
            raise InputError(f"must be {bounds}, not {reprlib.repr(value)}")
        return value

    return check


def _one_of(*words: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if value not in words:
            raise InputError(f"must be one of {', '.join(words)}, not {value!r}")
        return value

    return check


Count = Annotated[int, _within("above 0, and not billions", lambda value: 0 < value < 2**31)]
Whole = Annotated[int, _within("0 or more, and not billions", lambda value: 0 <= value < 2**31)]
Positive = Annotated[float, _within("above 0", lambda value: value > 0)]
Weight = Annotated[float, _within("0 or more", lambda value: value >= 0)]
Share = Annotated[float, _within("0 or more and below 1", lambda value: 0 <= value < 1)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Those that every method has. A recipe is a named set of these and of the method's own."""

    epochs: Count = 50
    batch_size: Count = 128
    min_steps: Count = 1
    """Batches shrink so that an epoch has at least about this many steps."""
    max_snippets: Count = 200
    """Longer training videos are thinned evenly to this many rows."""
    training_segments: Whole = 0
    """If not 0, each training video is instead averaged into this many equal parts."""
    learning_rate: Positive = 1e-3
    decay_after: Annotated[tuple[int, ...], lambda epochs: tuple(int(str(e)) for e in epochs)] = ()
    """The rate is divided by 10 after each of these many epochs."""
    weight_decay: Weight = 0.0
    precision: Annotated[str, _one_of("auto", "float32", "bfloat16")] = "float32"
    select: Annotated[str, _one_of("last", "val", "test")] = "last"
    validation_share: Share = 0.1
    folds: Whole = 5
    """Of the held-out estimate for the user's own videos. 0 for none."""
    online_window: Whole = 8
    """The snippets that a detector for own videos sees, if it has no short memory of its own."""


def parameters_of(function: Callable[..., Any], *, after: int = 0) -> Parameters:
    """The parameters that can be given by name, but for the first few."""
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    parameters = list(inspect.signature(function).parameters.values())[after:]
    return {each.name: each for each in parameters if each.kind in named}


def read_settings(parameters: Parameters, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The value of each parameter: the one given, which may be text, or else its default."""
    values = {name: each.default for name, each in parameters.items()}
    for key, value in given.items():
        parameter = choose(f"{owner} setting", key.replace("-", "_"), parameters)
        values[parameter.name] = _read(parameter, value)
    if lacking := [name for name, value in values.items() if value is inspect.Parameter.empty]:
        raise InputError(f"{owner} has no default for {lacking[0]}; give that setting a value")
    return values


def as_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.replace("+", " ").replace(",", " ").strip("[]()").split()
    return list(value) if isinstance(value, list | tuple) else [value]


def _read(parameter: inspect.Parameter, value: Any) -> Any:
    example = parameter.default
    if type(example) is int and parameter.annotation not in (int, "int", Count, Whole):
        with suppress(ValueError):  # Such as `dropout=0`, which stands for any number.
            example = example if float(str(value)).is_integer() else float(example)
    try:
        value = _like(example, value)
        for check in getattr(parameter.annotation, "__metadata__", ()):
            value = check(value) if callable(check) else value
    except InputError as error:
        raise InputError(f"{parameter.name} {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError):
        shown = ",".join(map(str, example or (10, 30))) if isinstance(example, tuple) else example
        raise InputError(
            f"{parameter.name} cannot be {reprlib.repr(value)}; an example is {shown}"
        ) from None
    return value


def _like(example: Any, value: Any) -> Any:
    if isinstance(example, bool):
        return bool(("false", "true").index(str(value).lower()))
    if isinstance(example, int | float | str):
        return type(example)(str(value))
    if isinstance(example, list | tuple):
        return type(example)(_like(next(iter(example), None), part) for part in as_list(value))
    if isinstance(value, str):
        with suppress(ValueError):
            return tomllib.loads(f"value = {value}")["value"]
    return value
