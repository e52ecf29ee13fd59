"""xdeval's own checkpoints: safetensors files that carry their architecture and feature spec."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from xdeval.detectors.checkpoints import network_detector
from xdeval.detectors.interface import Detector
from xdeval.detectors.modules import ModuleScorer
from xdeval.detectors.networks.baselines import SVM, Autoencoder, OneClassSVM, RankingMLP
from xdeval.detectors.networks.hlnet import HLNet
from xdeval.detectors.released import RELEASES
from xdeval.errors import InputError
from xdeval.features.streams import StreamSpec
from xdeval.files import atomic_write

FORMAT_VERSION = 1
NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "hlnet": HLNet,
    "svm": SVM,
    "ocsvm": OneClassSVM,
    "hasan": Autoencoder,
    "sultani": RankingMLP,
}


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    architecture: str
    """A name in NETWORKS, or package.module:factory."""
    options: dict[str, Any] = field(default_factory=dict)
    streams: dict[str, int]
    stride: int | None
    recipes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """How each stream was extracted, where xdeval did it."""
    selected_on_test: bool = False
    synthetic: bool = False

    def build(self) -> Detector:
        """One of NETWORKS, with fresh weights."""
        module = NETWORKS[self.architecture](sum(self.streams.values()), **self.options)
        if isinstance(module, HLNet):
            return network_detector(module, RELEASES["hlnet"], name="hlnet", streams=self.streams)
        scorer = ModuleScorer(module.eval(), independent=True)
        return Detector(
            streams=self.streams, offline=scorer, online=scorer, name=self.architecture, history=0
        )

    def describe(self, detector: Detector) -> Detector:
        return replace(
            detector,
            specs={name: StreamSpec.from_dict(spec) for name, spec in self.recipes.items()},
            stride=self.stride,
            selected_on_test=self.selected_on_test,
            synthetic=self.synthetic,
        )


def module_of(detector: Detector) -> nn.Module:
    scorer = detector.offline or detector.online
    if not isinstance(scorer, ModuleScorer):
        raise InputError(f"{detector.name} has no PyTorch module; build it with torch_detector")
    return scorer.module


def save_tensors(path: Path, tensors: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    # Copies, because safetensors refuses tensors that share memory.
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    metadata = {"xdeval": json.dumps({"format_version": FORMAT_VERSION, **record})}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(own, metadata))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["xdeval"])
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        version = record.pop("format_version")
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError("is damaged, or not from `xdeval train`; copy it again") from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"is in checkpoint format {version}, and this xdeval reads {FORMAT_VERSION}; upgrade it"
        )
    return tensors, record


def save_checkpoint(path: Path, detector: Detector, blueprint: Blueprint) -> None:
    save_tensors(path, module_of(detector).state_dict(), asdict(blueprint))


def load_trained(path: Path, from_factory: Callable[[str], Detector]) -> Detector:
    tensors, record = load_tensors(path)
    try:
        blueprint = Blueprint(**record)
        if ours := blueprint.architecture in NETWORKS:
            with torch.device("meta"):  # Allocates nothing, whatever sizes the file claims.
                detector = blueprint.build()
    except (TypeError, AttributeError, RuntimeError):
        raise InputError("describes an architecture that this xdeval lacks; upgrade it") from None
    if not ours:
        detector = from_factory(blueprint.architecture)
    try:
        module_of(detector).load_state_dict(tensors, assign=ours)
    except RuntimeError:
        raise InputError(
            f"its weights do not fit {detector.name} as it is now; restore that code, or retrain"
        ) from None
    return blueprint.describe(detector)
