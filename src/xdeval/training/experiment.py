"""From a request to all that its runs share, with every fault refused before training starts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xdeval.accel.devices import choose_device, has_bfloat16
from xdeval.arrays import Integers
from xdeval.benchmark.ids import join_key
from xdeval.detectors import Detector, Mode, load_detector
from xdeval.detectors.leaks import TrainingVideos
from xdeval.detectors.loading import call_factory
from xdeval.detectors.modules import method_of
from xdeval.detectors.own_code import files_digest, import_own, is_own_code
from xdeval.detectors.prompts import prompt_scorer
from xdeval.detectors.trained import Blueprint, is_method
from xdeval.errors import InputError, choose, first_repeat, listing, naming
from xdeval.features import FeatureIndex, StoredVideo, find_features
from xdeval.features.provenance import require_same_weights, stream_specs, time_of
from xdeval.features.scale import Range, range_around, scale_of
from xdeval.features.streams import canonical
from xdeval.methods import TRAINABLE
from xdeval.methods.base import Method
from xdeval.methods.plain import PlainModule
from xdeval.methods.settings import Settings, parameters_of, read_settings
from xdeval.scores import SystemInfo
from xdeval.timebase import TimeBase
from xdeval.training.folds import Fold, plan_folds
from xdeval.training.identity import run_identity
from xdeval.training.request import Request
from xdeval.training.split import Split, split_videos

_VIDEOS_FOR_SCALE = 32
_COMMON = parameters_of(Settings)


class MethodCode:
    """A Method's class or a factory, as it was when the command began, whatever is edited later."""

    def __init__(self, name: str, value: Any, *, travels: bool) -> None:
        self._name, self._value, self._travels = name, value, travels
        self._folder, self._digest = os.getcwd(), "" if travels else files_digest(name)

    def __getstate__(self) -> dict[str, Any]:
        """A worker could not unpickle code from a folder that it does not search yet."""
        return vars(self) if self._travels else vars(self) | {"_value": None}

    def get(self) -> Any:
        if self._value is None:
            value = import_own(self._name, self._folder)
            if files_digest(self._name) != self._digest:
                raise InputError(
                    f"{self._name} has changed since the command began, or differs on this worker; "
                    "restore it, and repeat the command"
                )
            self._value = value
        return self._value


@dataclass(frozen=True)
class Experiment:
    """It holds no network, so that it can be sent to any worker."""

    request: Request
    code: MethodCode
    settings: Settings
    blueprint: Blueprint
    index: FeatureIndex
    split: Split
    whole: Fold
    """The training whose weights are kept."""
    folds: list[Fold]
    """Further trainings, for the held-out estimate alone."""
    inherited: Integers
    """The examples that the first weights were trained on."""
    first_weights: dict[str, Tensor] | None
    start_selected_on_test: bool
    modes: tuple[Mode, ...]
    device: str
    changed_settings: dict[str, Any]
    """Those that differ from the method's first recipe."""
    identity: dict[str, Any]
    """All that the runs are made from, but for their seeds. Paths may move."""

    def build(self) -> Detector:
        """With first weights from `init`, or else from PyTorch's generator."""
        detector = self.blueprint.build(self.code.get())
        if self.first_weights:
            method_of(detector).network.load_state_dict(self.first_weights, strict=False)
        return detector


def prepare(detector: str | type[Method], request: Request) -> Experiment:
    name = (
        detector if isinstance(detector, str) else f"{detector.__module__}:{detector.__qualname__}"
    )
    source = _source(name) if isinstance(detector, str) else detector
    code = MethodCode(name, source, travels=name in TRAINABLE or not isinstance(detector, str))
    kind: type[Method] = source if is_method(source) else PlainModule
    index = find_features(request.features)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        start = load_detector(request.init) if request.init else None
        declared = start
        if kind is PlainModule:
            options = _read_settings(name, source, kind, request, is_own=False)[1]
            declared = call_factory(name, source, **options)
        widths = _widths(request, index, declared)
        time = time_of(index, widths, TimeBase.of_stride(request.stride))
        split = split_videos(request, index, widths, time)
        settings, options = _read_settings(name, source, kind, request, is_own=split.is_own)
        changed = _changed(vars(settings) | options, name, source, kind)
        device = choose_device(request.device)
        if settings.precision != "float32":  # Emulated, bfloat16 would be far slower.
            settings = replace(
                settings, precision="bfloat16" if has_bfloat16(device) else "float32"
            )
        inherited = _inherited(start, split, request)
        whole, folds = plan_folds(split, settings, inherited)
        blueprint = _blueprint(name, options, settings, split, whole, start, request)
        torch.default_generator.manual_seed(0)
        method = method_of(built := blueprint.build(source))
        _require_trainable(name, method, settings, split)
        first_weights = _first_weights(start, method, settings, name) if start else None

    return Experiment(
        request=request,
        code=code,
        settings=settings,
        blueprint=blueprint,
        index=index,
        split=split,
        whole=whole,
        folds=folds,
        inherited=inherited,
        first_weights=first_weights,
        start_selected_on_test=bool(start and start.selected_on_test),
        modes=built.modes,
        device=device,
        changed_settings=changed,
        identity=run_identity(blueprint, settings, split, method, first_weights),
    )


def default_modalities(index: FeatureIndex) -> tuple[str, ...]:
    if {"rgb", "audio"} <= index.streams.keys():
        return ("rgb", "audio")
    return tuple(sorted(index.streams, key=lambda name: name == "audio"))


def _source(name: str) -> Any:
    """A Method's class, or a factory."""
    if is_own_code(name):
        return import_own(name)
    return choose("trainable detector", name, TRAINABLE).load()


def _read_settings(
    name: str, source: Any, kind: type[Method], request: Request, *, is_own: bool
) -> tuple[Settings, dict[str, Any]]:
    """The common settings, and the method's own. One that would do nothing is an error."""
    default = "small" if is_own and "small" in kind.recipes else next(iter(kind.recipes))
    recipe = dict(choose(f"{name} recipe", request.recipe or default, kind.recipes))
    given = {key.replace("-", "_"): value for key, value in request.settings.items()}
    if "batch_size" in given:
        recipe.pop("min_steps", None)  # A batch has the size that was asked for.
    own = parameters_of(source, after=kind is source) if callable(source) else {}
    common = {key: each for key, each in _COMMON.items() if key not in kind.unused_settings}
    # A parameter with the name of a common setting is given that setting's value.
    values = read_settings({**own, **common}, recipe | given, name)
    options = {key: values[key] for key in own}
    for key, value in list(options.items()):
        if not _is_plain(value):
            if key in given:
                raise InputError(f"{key} must be a number, text or a list, since a run records it")
            del options[key]
    return Settings(**{key: values[key] for key in common}), options


def _changed(chosen: dict[str, Any], name: str, source: Any, kind: type[Method]) -> dict[str, Any]:
    try:
        common, own = _read_settings(name, source, kind, Request(features=()), is_own=False)
    except InputError:  # A setting has no default.
        return chosen
    return {key: value for key, value in chosen.items() if value != (vars(common) | own).get(key)}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)


def _widths(request: Request, index: FeatureIndex, declared: Detector | None) -> dict[str, Any]:
    names = [canonical(name) for name in request.modalities]
    if repeated := first_repeat(names):
        raise InputError(f"`modalities=` names {repeated} twice; list each once")
    if declared is None:
        return dict.fromkeys(names or default_modalities(index))
    if names and set(names) != set(declared.streams):
        raise InputError(
            f"{declared.name} takes {', '.join(declared.streams)}; leave out `modalities=`"
        )
    return dict(declared.streams)


def _inherited(start: Detector | None, split: Split, request: Request) -> Integers:
    """Refuses a test on the videos that the first weights were trained on."""
    if start is None:
        return np.zeros(0, np.int64)
    require_same_weights(start.name, start.specs, split.videos)
    seen = set(start.trained_on.among(split.videos, None))
    tested = [e.id for e in split.examples if e.split == "test" and e.id in seen]
    tested += start.trained_on.among(split.test_videos, split.test)
    with naming(start.name):
        SystemInfo().tested_on(tested, allowed=request.allow_training_videos)
    return np.flatnonzero([example.id in seen for example in split.examples])


def _blueprint(
    name: str,
    options: dict[str, Any],
    settings: Settings,
    split: Split,
    whole: Fold,
    start: Detector | None,
    request: Request,
) -> Blueprint:
    learnt = np.concatenate([whole.training, whole.validation])
    official = split.test is not None and split.test.is_pinned and not split.is_own
    trained_on = TrainingVideos(
        tuple(split.marks[at] for at in learnt),
        (split.test.name,) if split.test and official else (),
    )
    specs = stream_specs(split.videos)
    lengths = [split.videos[at].snippets for at in whole.training if split.examples[at].violent]
    return Blueprint(
        architecture=name,
        options=options,
        streams=split.streams,
        stride=request.stride,
        specs=specs,
        classes=split.classes,
        prior=prompt_scorer(specs) if options.get("prompts") is True else None,
        # An extracted stream is known by its spec, which says more than its scale.
        scales=_scales([split.videos[at] for at in whole.training], ignored=specs),
        trained_on=trained_on | start.trained_on if start else trained_on,
        window=min(settings.online_window, int(np.median(lengths))) if split.is_own else 0,
        selected_on_test=settings.select == "test" or bool(start and start.selected_on_test),
        synthetic=request.synthetic or bool(start and start.synthetic),
    )


def _scales(videos: Sequence[StoredVideo], ignored: Mapping[str, object]) -> dict[str, Range]:
    some = videos[:: -(-len(videos) // _VIDEOS_FOR_SCALE)]
    found = {
        streams[0].stream: [scale for stream in streams if (scale := scale_of(stream.load()))]
        for streams in zip(*(video.streams for video in some), strict=True)
        if streams[0].stream not in ignored
    }
    return {name: range_around(scales) for name, scales in found.items() if scales}


def _require_trainable(name: str, method: Method, settings: Settings, split: Split) -> None:
    if settings.select == "test" and not split.test:
        raise InputError(
            "`select='test'` needs test labels; give `annotations=`, or `select='val'`"
        )
    if not any(parameter.requires_grad for parameter in method.parameters()):
        raise InputError(f"{name} has no parameter to train; check its code")
    if method.per_class and not method.classes:
        raise InputError(f"{name} scores classes, and the labels name none; add a class column")
    known = set(map(join_key, method.task.classes))
    if method.classes and (others := [c for c in split.classes if join_key(c) not in known]):
        raise InputError(
            f"{name} has no class {listing(others)}; name its classes as the labels do"
        )
    if method.crops_together and len({video.crops for video in split.videos}) > 1:
        raise InputError(f"{name} needs as many crops of every training video; extract them alike")


def _first_weights(
    start: Detector, method: Method, settings: Settings, name: str
) -> dict[str, Tensor]:
    if method.optimizer(settings) is None:
        raise InputError(f"{name} cannot be fine-tuned; leave out `init=`")
    theirs, ours = method_of(start).network.state_dict(), method.network.state_dict()
    fitting = {k: t.cpu() for k, t in theirs.items() if k in ours and t.shape == ours[k].shape}
    unfit = (theirs.keys() | ours.keys()) - fitting.keys()
    # With other classes, the layers that have a row for each class start afresh.
    of_classes = {k for k in unfit & ours.keys() if len(method.classes) in ours[k].shape[:1]}
    if unfit - (of_classes if start.classes != method.classes else set()):
        raise InputError(
            f"{start.name}: its layers are not those of {name} with these settings; use the same "
            "detector, and the `recipe=` and settings that shape its layers"
        )
    return fitting
