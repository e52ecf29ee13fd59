"""From a name, a checkpoint's path or `package.module:factory` to a detector."""

import os
import pkgutil
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from xdeval.assets import fetch
from xdeval.detectors.interface import Detector
from xdeval.detectors.released import RELEASES
from xdeval.errors import InputError, require_extra
from xdeval.files import PathLike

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
        return _with_own_streams(_from_checkpoint(text, None), streams)
    if os.path.isfile(text):
        return _from_checkpoint(text, streams)
    if _FACTORY.fullmatch(text):
        return _with_own_streams(_from_factory(text), streams)
    raise InputError(
        f"unknown detector {text!r}; give one of {', '.join(RELEASES)}, the path of a checkpoint "
        "file, or package.module:factory"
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
            "--streams is for checkpoint files"
        )
    return detector


def _from_checkpoint(text: str, streams: Mapping[str, int] | None) -> Detector:
    require_extra("torch", extra="torch", purpose=f"The detector {text}")
    from xdeval.detectors.checkpoints import load_checkpoint

    path = fetch(RELEASES[text].checkpoint) if text in RELEASES else Path(text)
    return load_checkpoint(path, name=Path(text).name, streams=streams)


def _from_factory(text: str) -> Detector:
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
