"""Checkpoints in the authors' formats, loaded into our modules without running a pickle."""

import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from xdeval.detectors.interface import Detector
from xdeval.detectors.modules import ModuleScorer
from xdeval.detectors.networks.cma import CMA
from xdeval.detectors.networks.hlnet import HLNet
from xdeval.detectors.networks.hypervd import HyperVD
from xdeval.detectors.networks.macil_sd import MacilSD
from xdeval.detectors.released import RELEASED_STREAMS, RELEASES, Release
from xdeval.errors import InputError, naming
from xdeval.files import open_binary

FIXED_WIDTH_NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "macil-sd": MacilSD,
    "cma": CMA,
    "hypervd": HyperVD,
}
# HL-Net's authors store a graph layer's weight as (inputs, outputs).
_TRANSPOSED = re.compile(r"gc\d\.weight")


def load_checkpoint(path: Path, *, name: str, streams: Mapping[str, int] | None = None) -> Detector:
    """The architecture is told from the names of the saved layers."""
    streams = streams or RELEASED_STREAMS
    with naming(path):
        saved = read_tensors(path)
        kind = _recognise(saved)
        module = _build(kind, streams)
        module.load_state_dict(_renamed(saved, module, RELEASES[kind]), assign=True)
    return network_detector(module, RELEASES[kind], name=name, streams=streams)


def network_detector(
    module: nn.Module, release: Release, *, name: str, streams: Mapping[str, int]
) -> Detector:
    """One of our own modules as a detector, with the modes of its architecture."""
    scorers = {
        mode: ModuleScorer(module.eval(), method, independent=True, takes_lengths=True)
        for mode, method in release.methods.items()
    }
    return Detector(
        streams=streams,
        offline=scorers.get("offline"),
        online=scorers.get("online"),
        name=name,
        history=4,
        warm_up=4 * ("online" in scorers),
    )


def read_tensors(path: Path) -> dict[str, Tensor]:
    with open_binary(path) as file, warnings.catch_warnings(action="ignore"):
        try:
            saved = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # A damaged file raises nearly anything.
            saved = None
    if isinstance(saved, dict):  # OpenMMLab and Lightning keep the tensors under this key.
        saved = saved.get("state_dict", saved)
    if not isinstance(saved, dict) or not all(isinstance(v, Tensor) for v in saved.values()):
        raise InputError(
            "is damaged, or holds more than named tensors, and xdeval never runs a pickle; "
            "save it with torch.save(model.state_dict(), FILE)"
        )
    # DataParallel adds this prefix.
    return {str(key).removeprefix("module."): tensor for key, tensor in saved.items()}


def _recognise(saved: Mapping[str, Tensor]) -> str:
    layers = {*saved, *(key.rpartition(".")[0] for key in saved)}
    for kind, release in RELEASES.items():
        if layers.issuperset(release.layers.values()):
            return kind
    raise InputError(
        f"is not a checkpoint of {', '.join(RELEASES)}; for another architecture, write a "
        "function that loads it and pass package.module:factory"
    )


def _build(kind: str, streams: Mapping[str, int]) -> nn.Module:
    if kind != "hlnet" and list(streams.values()) != list(RELEASED_STREAMS.values()):
        raise InputError(f"{kind} takes two streams, 1024 and 128 wide; change `streams=`")
    with torch.random.fork_rng(devices=[]):  # Initial weights must not use up the caller's seed.
        return HLNet(sum(streams.values())) if kind == "hlnet" else FIXED_WIDTH_NETWORKS[kind]()


def _renamed(saved: Mapping[str, Tensor], module: nn.Module, release: Release) -> dict[str, Tensor]:
    state = {}
    for key, wanted in module.state_dict().items():
        layer, _, parameter = key.rpartition(".")
        theirs = release.layers.get(key) or f"{release.layers[layer]}.{parameter}"
        if theirs not in saved:
            raise InputError(f"lacks {theirs}; save the whole state_dict")
        tensor = saved[theirs].t() if _TRANSPOSED.fullmatch(theirs) else saved[theirs]
        if tensor.squeeze().shape != wanted.squeeze().shape:
            raise InputError(
                f"{theirs} has shape {tuple(tensor.shape)}, where {release.title} needs "
                f"{tuple(wanted.shape)}; if it was trained on other streams, name them in order, "
                "as in `streams='rgb,flow,audio'`"
            )
        if not tensor.isfinite().all():
            raise InputError(f"{theirs} is not finite; use a checkpoint from before it diverged")
        state[key] = tensor.detach().float().reshape(wanted.shape).contiguous()
    return state
