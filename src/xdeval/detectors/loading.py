"""From a name, a checkpoint's path or `package.module:factory` to a detector."""

import os
import pkgutil
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from xdeval.assets import fetch
from xdeval.detectors.interface import Detector
from xdeval.detectors.prompts import PROMPTS, names_prompts, prompt_detector
from xdeval.detectors.released import RELEASES
from xdeval.errors import InputError, naming, require_extra
from xdeval.files import PathLike
from xdeval.runs import Run

if TYPE_CHECKING:
    from torch import nn

_FACTORY = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


def load_detector(
    source: Detector | PathLike, *, streams: Mapping[str, int] | None = None
) -> Detector:
    """`streams` gives the names and widths that a checkpoint file was trained on, in order."""
    if isinstance(source, Detector):
        return _with_own_streams(source, streams)
    text = os.fspath(source)
    if text in RELEASES:
        released = _with_own_streams(_from_checkpoint(text, None), streams)
        return replace(released, selected_on_test=RELEASES[text].selected_on_test)
    if names_prompts(text):
        return _with_own_streams(prompt_detector(None if text == PROMPTS else text), streams)
    factory, _, path = text.partition("@")
    if _FACTORY.fullmatch(factory) and path:
        return _with_own_streams(_from_training(path, factory), streams)
    if os.path.isdir(text) or text.endswith(".safetensors"):
        return _with_own_streams(_from_training(text, None), streams)
    if os.path.isfile(text):
        return _from_checkpoint(text, streams)
    if _FACTORY.fullmatch(text):
        return _with_own_streams(_from_factory(text), streams)
    raise InputError(
        f"unknown detector {text!r}; give one of {', '.join(RELEASES)}, {PROMPTS}, a run folder, a "
        "checkpoint file, or package.module:factory"
    )


def torch_detector(
    module: "nn.Module", *, streams: Mapping[str, int], causal: bool = False
) -> Detector:
    """A detector from a module that takes one (batch, snippets, width) tensor for each stream,
    and returns logits of shape (batch, snippets) or (batch, snippets, 1)."""
    from xdeval.detectors.modules import ModuleScorer

    scorer = ModuleScorer(module)
    return Detector(
        streams=streams,
        offline=None if causal else scorer,
        online=scorer if causal else None,
        name=type(module).__name__,
    )


def _with_own_streams(detector: Detector, streams: Mapping[str, int] | None) -> Detector:
    if streams and list(streams.items()) != list(detector.streams.items()):
        raise InputError(
            f"{detector.name} declares its streams ({', '.join(detector.streams)}); "
            "`streams=` is for checkpoint files"
        )
    return detector


def _from_checkpoint(text: str, streams: Mapping[str, int] | None) -> Detector:
    require_extra("torch", extra="torch", purpose=f"The detector {text}")
    from xdeval.detectors.checkpoints import load_checkpoint

    path = fetch(RELEASES[text].checkpoint) if text in RELEASES else Path(text)
    return load_checkpoint(path, name=Path(text).name, streams=streams)


def _from_training(text: str, factory: str | None) -> Detector:
    require_extra("torch", extra="torch", purpose=f"The detector {text}")
    from xdeval.detectors.trained import load_trained

    def build(recorded: str) -> Detector:
        # A checkpoint may come from anyone, so it cannot call on installed packages by itself.
        if not (factory or (_FACTORY.fullmatch(recorded) and _is_local(recorded))):
            raise InputError(
                f"was trained from {recorded}, which is not in the working folder; "
                f"go to its folder, or if you trust it, give {recorded}@{text}"
            )
        return _from_factory(factory or recorded)

    runs = Run.find(text)
    if len(runs) > 1:
        raise InputError(f"{text}: holds {len(runs)} seeds; give one, such as {runs[0].path}")
    if not runs and not os.path.isfile(text):
        raise InputError(f"{text}: is not a run folder or a checkpoint; check the path")
    path = runs[0].checkpoint if runs else Path(text)
    with naming(path):
        return replace(load_trained(path, build), name=Path(os.path.abspath(text)).name)


def _is_local(factory: str) -> bool:
    """Whether the factory is a plain name in a source file below the working folder."""
    module, _, name = factory.partition(":")
    _search_working_folder()
    top = find_spec(module.partition(".")[0])
    places = [top.origin, *(top.submodule_search_locations or ())] if top else []
    in_folder = any(place and Path(place).parent == Path.cwd() for place in places)
    return in_folder and "." not in name


def _search_working_folder() -> None:
    """Last, and only for factories, so that no other import can pick up a stray file."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _from_factory(text: str) -> Detector:
    _search_working_folder()
    try:
        factory = pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"cannot import {text} ({error}); run from the folder that holds it, or install it"
        ) from None
    detector = factory() if callable(factory) else factory
    if not isinstance(detector, Detector):
        raise InputError(
            f"{text} gave a {type(detector).__name__}; return xdeval.Detector(...) for a "
            "function, or xdeval.torch_detector(...) for a PyTorch module"
        )
    return replace(detector, name=text) if detector.name == Detector.name else detector
