"""Which streams to extract, and how: from the user's list, or from what a detector declares."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from xdeval.accel.devices import PRECISIONS
from xdeval.detectors import Detector, Precision
from xdeval.errors import InputError, choose, first_repeat, listing, naming
from xdeval.features.lengths import describe_rows
from xdeval.features.streams import EXTRACTION_VERSION, OFFICIAL_WIDTHS, StreamSpec, canonical
from xdeval.files import PathLike
from xdeval.timebase import SNIPPET_FRAMES
from xdeval.video.extract.backbones.weights import OFFICIAL, weights_checksum
from xdeval.video.extract.hub import find_snapshot

OFFICIAL_CROPS = 5
_STREAM = re.compile(r"(?:(?P<name>[\w-]+)=)?(?:hf:(?P<model>.+)|(?P<network>\w+))")

WeightPaths = Mapping[str, PathLike] | None


@dataclass(frozen=True)
class Plan:
    stream: str
    spec: StreamSpec
    weights: Path | None = None
    """The user's copy, in place of a download."""


def plans_for_streams(
    streams: str | Iterable[str], *, crops: int, precision: Precision, weights: WeightPaths = None
) -> list[Plan]:
    """Each stream is NETWORK or hf:MODEL, with NAME= in front to give it another name."""
    _check_options(crops, precision)
    texts = streams.split(",") if isinstance(streams, str) else streams
    parsed = [_parse(text.strip()) for text in texts]
    names = [name for name, _, _ in parsed]
    if not names or first_repeat(names):
        raise InputError("list one or more streams, each once; NAME=STREAM gives another name")
    paths, plans = _paths(weights, names), []
    for name, network, model in parsed:
        given, revision = paths.get(name), None
        if model:
            model = os.path.abspath(model) if os.path.isdir(model) else model
            snapshot = find_snapshot(str(given or model))
            checksum, revision = weights_checksum(snapshot.files), snapshot.revision
        elif given and name != network:
            checksum = weights_checksum([given])
        else:
            checksum = OFFICIAL[network].weights.checksum
        spec = StreamSpec(
            name=name,
            backbone=network,
            checksum=checksum,
            crops=crops,
            precision=precision,
            model=model,
            revision=revision,
        )
        plans.append(Plan(name, _adjusted(spec, crops, precision), given))
    return plans


def plans_for_detector(
    detector: Detector, *, crops: int | None, precision: Precision | None, weights: WeightPaths
) -> list[Plan]:
    """A stream with no spec is taken to be the benchmark's, if it has its name and width."""
    _check_options(crops, precision)
    if detector.stride != SNIPPET_FRAMES:
        raise InputError(
            f"{detector.name} was trained on {describe_rows(detector.stride)}, which xdeval does "
            "not extract; train it on features from `xdeval extract`"
        )
    paths, plans = _paths(weights, list(detector.streams)), []
    for name, width in detector.streams.items():
        with naming(detector.name):
            spec = _declared(name, width, detector.specs.get(name))
        plans.append(Plan(name, _adjusted(spec, crops, precision), paths.get(name)))
    return plans


def _parse(text: str) -> tuple[str, str, str | None]:
    match = _STREAM.fullmatch(text)
    if not match or not (match["model"] or canonical(match["network"]) in OFFICIAL):
        raise InputError(
            f"unknown stream {text!r}; choose from {', '.join(OFFICIAL)}, or hf:OWNER/MODEL"
        )
    model = match["model"]
    network = "hf" if model else canonical(match["network"])
    usual = re.sub(r"[^\w-]+", "-", Path(os.path.abspath(model)).name) if model else network
    name = canonical(match["name"] or usual)
    if name in OFFICIAL and name != network:
        raise InputError(f"{text}: {name} names an official stream; put another NAME= in front")
    return name, network, model


def _declared(name: str, width: int, spec: StreamSpec | None) -> StreamSpec:
    if spec:
        if spec.version != EXTRACTION_VERSION or spec.backbone not in (*OFFICIAL, "hf"):
            raise InputError(
                f"its {name} features were extracted by another version of xdeval; "
                "use that version, or extract and train again"
            )
        return spec
    if OFFICIAL_WIDTHS.get(name) != width:
        raise InputError(
            f"takes the stream {name}:{width}, and records no spec for it; train it on features "
            "from `xdeval extract`, or score your own features with `xdeval run`"
        )
    checksum = OFFICIAL[name].weights.checksum
    return StreamSpec(backbone=name, checksum=checksum, crops=OFFICIAL_CROPS, precision="float32")


def _adjusted(spec: StreamSpec, crops: int | None, precision: Precision | None) -> StreamSpec:
    crops = 1 if spec.backbone == "audio" else crops or spec.crops
    return replace(spec, crops=crops, precision=precision or spec.precision)


def _check_options(crops: int | None, precision: Precision | None) -> None:
    choose("precision", precision or "float32", PRECISIONS)
    if crops not in (None, 1, OFFICIAL_CROPS):
        raise InputError(f"`crops=` is 1 or {OFFICIAL_CROPS}, not {crops}")


def _paths(weights: WeightPaths, streams: list[str]) -> dict[str, Path]:
    paths = {canonical(name): Path(path).expanduser() for name, path in (weights or {}).items()}
    if unknown := [name for name in paths if name not in streams]:
        raise InputError(f"`weights=` names {listing(unknown)}; the streams are {listing(streams)}")
    return {name: path.absolute() for name, path in paths.items()}
