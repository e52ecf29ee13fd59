"""From settings to a detector and its data, with every fault refused before training starts."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from xdeval.accel.devices import choose_device, has_bfloat16
from xdeval.detectors import Detector, load_detector
from xdeval.detectors.trained import NETWORKS, Blueprint, module_of
from xdeval.errors import InputError, first_repeat, require_extra
from xdeval.features import FeatureIndex, find_features, select_videos
from xdeval.features.provenance import require_same_weights, stream_specs
from xdeval.features.streams import canonical
from xdeval.timebase import TimeBase
from xdeval.training.learners import HLNetLearner, Learner, Ranking, Reconstruction, TopK
from xdeval.training.recipes import method_of
from xdeval.training.settings import Settings
from xdeval.training.videos import Split, split_videos

_NETWORK_OPTIONS = ("branches", "localized_scale", "dropout")
_LEARNERS: dict[str, type[Learner]] = {
    "hlnet": HLNetLearner,
    "hasan": Reconstruction,
    "sultani": Ranking,
}


@dataclass(frozen=True)
class Prepared:
    settings: Settings
    """With the modalities, the device and the precision decided."""
    index: FeatureIndex
    split: Split
    blueprint: Blueprint
    detector: Detector

    @property
    def identity(self) -> dict[str, Any]:
        """What must be the same for a folder's run to be this run. Paths may move."""
        settings, data, test = self.settings, self.settings.data, self.split.test
        used = method_of(settings.detector).settings
        return {
            "detector": settings.detector,
            "streams": self.blueprint.streams,
            "modalities": settings.modalities,
            **{name: value for name, value in asdict(settings.recipe).items() if name in used},
            "init": settings.init,
            "seed": settings.seed,
            "stride": data.stride,
            "training_data": self._data_digest(),
            "test_labels": test and f"{test.name}/{test.protocol.name}/{test.digest}",
        }

    def learner(self) -> Learner:
        name = self.settings.detector
        kind = _LEARNERS.get(name, TopK)
        if name in ("svm", "ocsvm"):
            require_extra("sklearn", extra="torch", purpose=f"Training {name}")
            from xdeval.training.svms import OneClassLearner, SVMLearner

            kind = SVMLearner if name == "svm" else OneClassLearner
        module = module_of(self.detector).to(self.settings.device)
        return kind(module, self.settings.recipe, self.settings.seed)

    def _data_digest(self) -> str:
        """Of the names, labels and shapes, and the start of each video's first files."""
        digest = hashlib.sha256(np.packbits(self.split.violent).tobytes())
        for video in self.split.videos:
            for stream in video.streams:
                digest.update(f"{video.id} {stream.crops} {stream.rows}".encode())
                with stream.arrays[0].path.open("rb") as file:
                    digest.update(file.read(4096))
        return digest.hexdigest()[:12]


def prepare(settings: Settings) -> Prepared:
    """Draws the first weights from PyTorch's generator, which the caller has seeded."""
    data, name = settings.data, settings.detector
    index = find_features(data.features)
    own = None if name in NETWORKS else load_detector(name)
    start = load_detector(settings.init) if settings.init else None
    split = split_videos(data, index, _widths(settings, index, own or start))
    if split.test:
        select_videos(
            index,
            split.streams,
            benchmark=split.test,
            time=TimeBase.of_stride(data.stride),
            partial=data.partial,
        )
    elif settings.recipe.select == "test":
        raise InputError(
            "`select='test'` needs test labels; give `annotations=`, or `select='val'`"
        )

    device, recipe = choose_device(settings.device), settings.recipe
    if recipe.precision == "auto":
        recipe = replace(recipe, precision="bfloat16" if has_bfloat16(device) else "float32")
    used = method_of(name).settings
    blueprint = Blueprint(
        architecture=name,
        options={key: getattr(recipe, key) for key in _NETWORK_OPTIONS if key in used},
        streams=split.streams,
        stride=data.stride,
        recipes={name: spec.to_dict() for name, spec in stream_specs(split.videos).items()},
        selected_on_test=recipe.select == "test" or bool(start and start.selected_on_test),
        synthetic=data.synthetic,
    )
    detector = blueprint.describe(own or blueprint.build())
    if start:
        require_same_weights(start.name, start.specs, split.videos)
        _copy_weights(start, detector, settings)
    settings = replace(settings, modalities=tuple(split.streams), device=device, recipe=recipe)
    return Prepared(settings, index, split, blueprint, detector)


def default_modalities(index: FeatureIndex) -> tuple[str, ...]:
    if {"rgb", "audio"} <= index.streams.keys():
        return ("rgb", "audio")
    return tuple(sorted(index.streams, key=lambda name: name == "audio"))


def _widths(
    settings: Settings, index: FeatureIndex, declaring: Detector | None
) -> dict[str, int | None]:
    names = [canonical(name) for name in settings.modalities]
    if repeated := first_repeat(names):
        raise InputError(f"`modalities=` names {repeated} twice; list each once")
    if declaring is None:
        return dict.fromkeys(names or default_modalities(index))
    if names and set(names) != set(declaring.streams):
        raise InputError(
            f"{declaring.name} takes {', '.join(declaring.streams)}; leave out `modalities=`"
        )
    return dict(declaring.streams)


def _copy_weights(start: Detector, detector: Detector, settings: Settings) -> None:
    if settings.detector in ("svm", "ocsvm"):
        raise InputError(f"{settings.detector} cannot be fine-tuned; leave out `init=`")
    try:
        module_of(detector).load_state_dict(module_of(start).state_dict())
    except RuntimeError:
        raise InputError(
            f"{settings.init}: its layers are not those of {settings.detector} with these "
            "settings; use the same detector and `branches=`"
        ) from None
