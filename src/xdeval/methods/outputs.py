"""Find the logits in whatever a user's network returns."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from xdeval.benchmark.classes import is_normal_word
from xdeval.errors import InputError, listing

if TYPE_CHECKING:
    from xdeval.methods.base import Method

_TRIAL_SNIPPETS = 32
_WILD_TRIALS = 6


def read_logits(method: "Method", outputs: Any, shape: torch.Size) -> Tensor:
    """(samples, snippets), or for a method with classes (samples, snippets, 1 + classes)."""
    overall, by_class = _find(method, outputs, shape)
    if method.returns == "probabilities":
        # In training, a score of exactly 0 or 1 would make the loss infinite.
        margin = 1e-12 if torch.is_grad_enabled() else None
        overall, by_class = (
            t if t is None else t.double().logit(margin) for t in (overall, by_class)
        )
    if by_class is None:
        return overall  # type: ignore[return-value]
    violent = [at for at, name in enumerate(method.task.classes) if name in method.classes]
    if normal := [at for at in range(by_class.shape[2]) if at not in violent]:
        by_class = by_class if method.returns == "probabilities" else _odds_in_softmax(by_class)
        overall = -by_class[..., normal[0]] if overall is None else overall
    elif overall is None:
        overall = by_class.amax(dim=2)
    return torch.cat([overall[..., None], by_class[..., violent]], dim=2)


def violent_classes(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if not is_normal_word(name))


def what_it_returns(method: "Method") -> Any:
    """ "probabilities" if no weights and no input take its output beyond 0 to 1, else "logits"."""
    first = next(chain(method.parameters(), method.buffers()), torch.empty(0))
    random = torch.Generator().manual_seed(0)

    def outputs(scale: float) -> Tensor:
        shapes = [(2, _TRIAL_SNIPPETS, width) for width in method.task.streams.values()]
        streams = [scale * torch.randn(each, generator=random).to(first.device) for each in shapes]
        found = _find(method, method(*streams), streams[0].shape[:2])
        return torch.cat([each.flatten().float() for each in found if each is not None])

    def bounded(values: Tensor) -> bool:
        return not bool(((values < 0) | (values > 1)).any())

    modes = {module: module.training for module in method.modules()}
    weights: dict[Tensor, Tensor] = {}
    # A network that fails here will fail on real input too, where its error is of more use.
    with torch.no_grad(), torch.random.fork_rng(devices=[]), suppress(Exception):
        try:
            method.eval()
            seen = [outputs(1)]
            weights = {p: p.data for p in method.parameters() if p.is_floating_point()}
            while bounded(seen[-1]) and len(seen) <= _WILD_TRIALS:
                for parameter, own in weights.items():
                    parameter.data = torch.randn(own.shape, generator=random).to(own)
                seen.append(outputs(10))
            if bounded(seen[-1]) and (torch.cat(seen) > 0).any():
                return "probabilities"
        finally:
            for parameter, own in weights.items():
                parameter.data = own
            for module, training in modes.items():
                module.training = training
    return "logits"


def _find(method: "Method", outputs: Any, shape: torch.Size) -> tuple[Tensor | None, Tensor | None]:
    """The overall values and each class's. One of the two may be absent."""
    plain = [tuple(shape), (*shape, 1)]
    classed = [(*shape, len(method.task.classes))] if method.classes else []
    parts = _parts(outputs)
    if method.output is not None:
        place = method.output % len(parts) if isinstance(method.output, int) else method.output
        parts = {key: part for key, part in parts.items() if key == place}
    elif "logits" in parts or "class_logits" in parts:
        parts = {key: part for key, part in parts.items() if key in ("logits", "class_logits")}
    tensors = {key: part for key, part in parts.items() if isinstance(part, Tensor)}
    by_class = [key for key, t in tensors.items() if t.shape in classed]
    by_class = ["class_logits"] if "class_logits" in by_class else by_class
    overall = [key for key, t in tensors.items() if t.shape in plain and key not in by_class]
    if len(overall) > 1 or len(by_class) > 1:
        raise InputError(
            f"the module returned several tensors that could be its logits "
            f"({listing(map(repr, overall + by_class))}); name the right one in its `output`"
        )
    if not (by_class if classed else overall):
        raise InputError(_mismatch(outputs, (classed or plain)[0], method.per_class))
    return (
        tensors[overall[0]].reshape(shape) if overall else None,
        tensors[by_class[0]] if by_class else None,
    )


def _parts(outputs: Any) -> dict[Any, Any]:
    if isinstance(outputs, Mapping):
        return dict(outputs)
    return dict(enumerate(outputs if isinstance(outputs, list | tuple) and outputs else [outputs]))


def _mismatch(outputs: Any, wanted: tuple[int, ...], per_class: bool) -> str:
    found = [
        tuple(part.shape) if isinstance(part, Tensor) else type(part).__name__
        for part in _parts(outputs).values()
    ]
    message = f"the module returned {listing(found)}; return logits of shape {wanted}"
    if per_class or not any(shape[:-1] == wanted for shape in found):
        return message
    return (
        f"{message}. If its last axis is for classes, name them in torch_detector's `classes`, "
        "or set `per_class` in a Method"
    )


def _odds_in_softmax(logits: Tensor) -> Tensor:
    """Each class's log-odds against all the others."""
    own = torch.eye(logits.shape[2], dtype=torch.bool, device=logits.device)
    return logits - logits[:, :, None].masked_fill(own, -torch.inf).logsumexp(dim=3)
