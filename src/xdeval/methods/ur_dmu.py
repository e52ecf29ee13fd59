"""UR-DMU: Zhou, Yu and Yang, "Dual Memory Units with Uncertainty Regulation for Weakly
Supervised Video Anomaly Detection", AAAI 2023."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.devices import full_precision
from xdeval.accel.dropout import Dropout, Noise
from xdeval.errors import InputError
from xdeval.methods.base import Batch, Method, Task, Terms
from xdeval.methods.graphs import Graph, decay_graph
from xdeval.methods.layers import Dense, ThreeTaps, real_rows, stacked, taps_side_by_side
from xdeval.methods.settings import Count, Share, Weight

WIDTH = 512
HEADS = 4
LAYERS = 2
# Up to this length, the matrix of nearby snippets is quicker than the filter that equals it.
MAX_MATRIX_SNIPPETS = 512
_RELEASE = {
    "epochs": 24,  # On UCF-Crime's ten crops, the authors' 3,000 steps.
    "training_segments": 200,
    "learning_rate": 1e-4,
    "weight_decay": 5e-5,
    "precision": "auto",
}


class Layer(nn.Module):
    """Attention over the whole video beside a fixed average of nearby snippets, then an MLP."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.project = Dense(WIDTH, 4 * WIDTH, bias=False)
        self.mix, self.dropout = Dense(2 * WIDTH, WIDTH), Dropout(dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH),
            Dense(WIDTH, WIDTH),
            nn.GELU(),
            Dropout(dropout),
            Dense(WIDTH, WIDTH),
            Dropout(dropout),
        )

    def forward(self, rows: Tensor, mask: Tensor | None, nearby: Graph) -> Tensor:
        *for_attention, local = self.project(self.norm(rows)).chunk(4, dim=2)
        query, key, value = (
            each.unflatten(2, (HEADS, -1)).transpose(1, 2) for each in for_attention
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2)
        by_head = torch.cat([attended, nearby(local).reshape(attended.shape)], dim=3)
        rows = rows + self.dropout(self.mix(by_head.flatten(2)))
        result: Tensor = rows + self.feed_forward(rows)
        return result


class URDMU(Method):
    returns = "logits"
    sampler = "paired"
    separable = True
    recipes: ClassVar = {"release": _RELEASE, "small": _RELEASE | {"min_steps": 8}}
    authors_streams: ClassVar = {"rgb": 1024}
    authors_layers: ClassVar = {
        "embed": "embedding.conv_1.0",
        **{
            f"layers.{at}.{ours}": f"selfatt.layers.{at}.{theirs}"
            for at in range(LAYERS)
            for ours, theirs in {
                "norm": "0.norm",
                "project": "0.fn.to_qkv",
                "mix": "0.fn.to_out.0",
                "feed_forward.0": "1.norm",
                "feed_forward.1": "1.fn.net.0",
                "feed_forward.4": "1.fn.net.3",
            }.items()
        },
        "violent_memory": "Amemory.memory_block",
        "normal_memory": "Nmemory.memory_block",
        "mean": "encoder_mu.0",
        "log_variance": "encoder_var.0",
        "classifier": "cls_head.mlp.0",
        "head": "cls_head.mlp.2",
    }

    def __init__(
        self,
        task: Task,
        *,
        slots: Count = 60,
        dropout: Share = 0.5,
        memory: Weight = 0.1,
        triplet: Weight = 0.1,
        divergence: Weight = 1e-3,
        distance: Weight = 1e-4,
    ) -> None:
        super().__init__(task)
        self.weights = {
            "memory": memory,
            "triplet": triplet,
            "divergence": divergence,
            "distance": distance,
        }
        self.embed = ThreeTaps(task.width, WIDTH)
        self.layers = nn.ModuleList(Layer(dropout) for _ in range(LAYERS))
        self.violent_memory, self.normal_memory = (
            nn.Parameter(torch.empty(slots, WIDTH).uniform_(-1, 1) / math.sqrt(WIDTH)) for _ in "ab"
        )
        self.mean, self.log_variance, self.noise = Dense(WIDTH, WIDTH), Dense(WIDTH, WIDTH), Noise()
        self.classifier, self.head = Dense(2 * WIDTH, 128, "relu"), Dense(128, 1)

    def forward(self, *streams: Tensor, lengths: Tensor | None = None) -> Tensor:
        rows = self._encode(streams, lengths)
        recalled = self._recall(self._match(rows))
        return self._classify(rows, recalled)[:, : streams[0].shape[1]]

    def loss(self, batch: Batch) -> Terms:
        if not batch.real.all():
            raise InputError("ur-dmu needs videos of one length; set training_segments above 0")
        rows = self._encode(batch.streams, None)
        matches, pairs = self._match(rows), len(rows) // 2
        top, slots = rows.shape[1] // 16 + 1, matches.shape[3]
        # How well each snippet matches each memory: (samples, snippets) for either.
        like_violent, like_normal = matches.topk(slots // 16 + 1).values.mean(dim=3).unbind(2)
        # What a normal video recalls of the normal memory is drawn from a learnt Gaussian.
        own = matches[:pairs, :, 1]
        centre, log_variance = (
            own @ self._through(layer, self.normal_memory) + layer.bias
            for layer in (self.mean, self.log_variance)
        )
        variance = log_variance.float().exp()
        noise = self.noise(variance) * variance.sqrt()
        recalled = self._recall(matches) + functional.pad(noise, (0, 0, 0, 0, 0, pairs))
        scores = self._classify(rows, recalled).sigmoid()

        def pooled(values: Tensor, by: Tensor) -> Tensor:
            places = by.topk(top).indices[..., None].expand(-1, -1, values.shape[2])
            return values.gather(1, places).float().mean(dim=1)

        def mismatch(probabilities: Tensor, target: Tensor | float) -> Tensor:
            wanted = torch.zeros_like(probabilities) + target
            return functional.binary_cross_entropy(probabilities.nan_to_num(), wanted)

        with full_precision(rows):
            typical, calm = like_normal.chunk(2)
            falsely, harmful = like_violent.chunk(2)
            normal, violent = rows.chunk(2)
            anchor, near, far = (
                functional.normalize(pooled(*pair))
                for pair in ((normal, typical), (violent, calm), (violent, harmful))
            )
            harm = self.mean(pooled(matches[pairs:, :, 0], harmful) @ self.violent_memory)
            gap = harm.norm(dim=1) - pooled(centre + noise, typical).norm(dim=1)
            terms = {
                "memory": mismatch(harmful.topk(top).values.mean(dim=1), 1)
                + mismatch((1 - calm).topk(top).values.mean(dim=1), 1)
                + mismatch(typical, 1)
                + mismatch(falsely, 0),
                "triplet": functional.triplet_margin_loss(anchor, near, far),
                # The authors' code sums this over time, and averages it over the features.
                "divergence": (centre.float().square() + variance - log_variance - 1).sum(1).mean()
                / 2,
                "distance": (100 - gap).relu().mean(),
            }
            classification = mismatch(scores.topk(top).values.mean(dim=1), batch.labels)
        weighted = {name: self.weights[name] * term for name, term in terms.items()}
        return {"classification": classification, **weighted}

    @classmethod
    def from_authors(cls, name: str, tensor: Tensor) -> Tensor:
        return taps_side_by_side(tensor)

    def _encode(self, streams: list[Tensor] | tuple[Tensor, ...], lengths: Tensor | None) -> Tensor:
        inputs, snippets = stacked(*streams), streams[0].shape[1]
        real = real_rows(inputs, snippets if lengths is None else lengths)
        padded = lengths is not None or inputs.shape[1] > snippets
        rows: Tensor = self.embed(inputs * real.to(inputs.dtype) if padded else inputs).relu_()
        mask, nearby = real.bool().mT[:, None] if padded else None, _nearby_graph(real)
        for layer in self.layers:
            rows = layer(rows, mask, nearby)
        return rows

    def _match(self, rows: Tensor) -> Tensor:
        """(samples, snippets, 2, slots): each snippet with each slot of both memories."""
        slots = torch.cat([self.violent_memory, self.normal_memory]) / math.sqrt(WIDTH)
        return functional.linear(rows, slots).float().sigmoid().view(*rows.shape[:2], 2, -1)

    def _recall(self, matches: Tensor) -> Tensor:
        """The sum of what both memories give, each through the mean's layer."""
        slots = torch.cat([self.violent_memory, self.normal_memory])
        return matches.flatten(2) @ self._through(self.mean, slots) + 2 * self.mean.bias

    @staticmethod
    def _through(layer: Dense, slots: Tensor) -> Tensor:
        """The layer is linear, so it is applied to a few slots in place of every snippet."""
        return functional.linear(slots, layer.weight)

    def _classify(self, rows: Tensor, recalled: Tensor) -> Tensor:
        hidden = self.classifier(torch.cat([rows, recalled.to(rows.dtype)], dim=2))
        with full_precision(hidden):
            logits: Tensor = self.head(hidden.float())
        return logits[..., 0]


def _nearby_graph(real: Tensor) -> Graph:
    """Weights exp(-distance / e). As in the authors' code, each source's weights sum to 1."""
    smooth = decay_graph(math.e, real)
    shares = real / smooth(real).clamp_min(1)
    if real.shape[1] > MAX_MATRIX_SNIPPETS:
        return lambda values: smooth(values * shares).to(values.dtype)
    steps = torch.arange(real.shape[1], device=real.device)
    weights = (steps[:, None] - steps).abs().div(-math.e).exp()
    # Subnormal numbers would slow the product.
    matrix = functional.threshold(weights, 1e-10, 0) * shares.mT
    return lambda values: matrix @ values
