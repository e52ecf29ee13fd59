"""A learner updates one detector's module from a batch, and can save where it stands."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import Context
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from xdeval.accel.devices import shared_cores
from xdeval.accel.dropout import with_seeds_drawn
from xdeval.detectors.networks.baselines import Autoencoder
from xdeval.detectors.networks.hlnet import HLNet
from xdeval.errors import InputError
from xdeval.training.batches import Batch, Chunk
from xdeval.training.losses import as_segments, distillation_loss, ranking_losses, top_k_loss
from xdeval.training.recipes import Recipe

Terms = dict[str, Tensor]


class Learner:
    normal_only = False
    takes_padding = True
    resumable = True
    """If not, an interrupted run starts again, which gives the same result."""

    def __init__(self, module: nn.Module, recipe: Recipe, seed: int) -> None:
        self.module, self.recipe, self.seed = module, recipe, seed

    def initialise(self, rows: Tensor) -> None:
        """Set the first weights, given a sample of training rows. Fine-tuning skips this."""

    def step(self, batch: Batch, epoch: int) -> Terms:
        """Learn from a batch, and return its mean `loss` with any parts of it."""
        raise NotImplementedError

    def state(self) -> Terms:
        return {}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        pass


class TopK(Learner):
    """Adam on the top-k loss of any module that maps streams to logits."""

    takes_padding = False

    def __init__(self, module: nn.Module, recipe: Recipe, seed: int) -> None:
        super().__init__(module, recipe, seed)
        groups: dict[float, list[nn.Parameter]] = {}
        for name, parameter in module.named_parameters():
            groups.setdefault(self.rate_of(name), []).append(parameter)
        self.trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not self.trained:
            raise InputError("the module has no parameter to train; check the factory")
        self.rates = list(groups)
        self.optimizer = torch.optim.Adam(
            [{"params": group} for group in groups.values()],
            weight_decay=recipe.weight_decay,
            fused=True,
        )

    def rate_of(self, parameter: str) -> float:
        return self.recipe.learning_rate

    def step(self, batch: Batch, epoch: int) -> Terms:
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * self.recipe.rate_factor(epoch)
        terms, gradients = self.gradients(batch)
        for parameter, gradient in zip(self.trained, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        self.optimizer.step()
        return terms

    def gradients(self, batch: Batch) -> tuple[Terms, Sequence[Tensor]]:
        """Of the batch's mean loss. Chunks run side by side, and are added in a fixed order."""
        samples = sum(len(chunk.labels) for chunk in batch)
        kind, lower = batch[0].labels.device.type, self.recipe.precision == "bfloat16"

        def share(chunk: Chunk, seeded: Context) -> tuple[Terms, Sequence[Tensor]]:
            with torch.autocast(kind, torch.bfloat16, enabled=lower):
                losses = seeded.run(self.losses, chunk)
            return self.differentiate({name: term.sum() / samples for name, term in losses.items()})

        contexts = [with_seeds_drawn(self.module) for _ in batch]
        # A user's module may keep state, or draw random numbers in the order of its calls.
        with shared_cores(len(batch) // 2 if self.takes_padding else 1) as count:
            shares = (_threads(count).map if count > 1 else map)(share, batch, contexts)
            terms, gradients = next(shares)
            for more_terms, more in shares:
                terms = {name: term + more_terms[name] for name, term in terms.items()}
                gradients = torch._foreach_add(tuple(gradients), tuple(more))
        return terms, gradients

    def differentiate(self, terms: Terms) -> tuple[Terms, Sequence[Tensor]]:
        gradients = torch.autograd.grad(terms["loss"], self.trained, materialize_grads=True)
        return {name: term.detach() for name, term in terms.items()}, gradients

    def losses(self, chunk: Chunk) -> Terms:
        # A GPU's fused attention adds up its gradients in no fixed order.
        with sdpa_kernel(SDPBackend.MATH) if chunk.labels.is_cuda else nullcontext():
            logits = self.module(*chunk.streams).reshape(chunk.real.shape)
        return {"loss": top_k_loss(logits, chunk.real, chunk.labels)}

    def state(self) -> Terms:
        moments = self.optimizer.state_dict()["state"]
        return {f"{at}.{name}": t for at, each in moments.items() for name, t in each.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        moments: dict[int, Terms] = {}
        for key, tensor in state.items():
            at, _, name = key.partition(".")
            moments.setdefault(int(at), {})[name] = tensor
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


class HLNetLearner(TopK):
    module: HLNet
    takes_padding = True

    def initialise(self, rows: Tensor) -> None:
        _xavier(self.module)

    def rate_of(self, parameter: str) -> float:
        factor = self.recipe.online_rate_factor if parameter.startswith("online_") else 1
        return self.recipe.learning_rate * factor

    def losses(self, chunk: Chunk) -> Terms:
        offline, online = self.module(*chunk.streams, lengths=chunk.lengths)
        real = chunk.real
        terms = {
            "offline": top_k_loss(offline, real, chunk.labels),
            "online": top_k_loss(online, real, chunk.labels),
            "distillation": distillation_loss(offline, online, real),
        }
        taught = self.recipe.distillation * terms["distillation"]
        return {"loss": terms["offline"] + terms["online"] + taught, **terms}


class Reconstruction(TopK):
    module: Autoencoder
    normal_only = takes_padding = True

    def initialise(self, rows: Tensor) -> None:
        self.module.fit_scale(rows)

    def losses(self, chunk: Chunk) -> Terms:
        errors = self.module.errors(*chunk.streams).where(chunk.real, 0)
        return {"loss": errors.sum(dim=1) / chunk.lengths}


class Ranking(TopK):
    takes_padding = True

    def initialise(self, rows: Tensor) -> None:
        _xavier(self.module)

    def gradients(self, batch: Batch) -> tuple[Terms, Sequence[Tensor]]:
        segments = [[as_segments(rows, c.lengths) for rows in c.streams] for c in batch]
        scores = self.module(*map(torch.cat, zip(*segments, strict=True))).sigmoid()
        terms = ranking_losses(scores, torch.cat([chunk.labels for chunk in batch]))
        penalties = (
            getattr(self.recipe, name) * terms[name] for name in ("smoothness", "sparsity")
        )
        loss = terms["ranking"] + sum(penalties)
        return self.differentiate({"loss": loss, "ranking": terms["ranking"]})


@cache
def _threads(count: int) -> ThreadPoolExecutor:
    """Kept between steps, because each thread has its own cache of compiled kernels."""
    return ThreadPoolExecutor(count)


def _xavier(module: nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)
