"""HL-Net: Wu et al., "Not only Look, but also Listen", ECCV 2020."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.devices import full_precision
from xdeval.accel.dropout import Dropout
from xdeval.accel.linear import dot_products, linear
from xdeval.detectors.networks.graphs import Graph, decay_graph, softmax_graph
from xdeval.detectors.networks.layers import Dense, Taps, real_rows, stacked, windows
from xdeval.errors import InputError

BRANCHES = ("holistic", "localized", "score")
SIMILARITY_THRESHOLD = 0.7
HISTORY_SNIPPETS = 4


class Branch(nn.Module):
    """Two graph layers, each with a residual connection."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.first = Dense(128, 32, bias=False)
        self.residual = Taps(128, 32, 5)
        self.second = Dense(32, 32, bias=False)
        self.dropouts = nn.ModuleList([Dropout(dropout), Dropout(dropout)])

    def forward(self, fused: Tensor, residual: Tensor, graph: Graph) -> Tensor:
        hidden = self.dropouts[0]((graph(self.first(fused)) + residual).relu_())
        result: Tensor = self.dropouts[1]((graph(self.second(hidden)) + hidden).relu_())
        return result


class HLNet(nn.Module):
    """Takes one (batch, snippets, width) tensor a stream, whose widths sum to `width`."""

    def __init__(
        self,
        width: int = 1152,
        *,
        branches: Sequence[str] = BRANCHES,
        localized_scale: float = math.e,
        dropout: float = 0.6,
    ) -> None:
        super().__init__()
        if not branches or not set(branches) <= set(BRANCHES):
            raise InputError(f"HL-Net's branches are one or more of {', '.join(BRANCHES)}")
        if not localized_scale > 0:
            raise InputError(f"the localized scale must be above 0, not {localized_scale}")
        self.localized_scale = localized_scale
        self.fusion = nn.Sequential(
            Dense(width, 512, "relu"),
            Dropout(dropout),
            Dense(512, 128, "relu"),
            Dropout(dropout),
        )
        self.online_layers = nn.Sequential(Dense(128, 64, "relu"), Dense(64, 32, "relu"))
        self.online_head = Taps(32, 1, HISTORY_SNIPPETS + 1)
        self.branches = nn.ModuleDict({b: Branch(dropout) for b in BRANCHES if b in branches})
        self.offline_head = Dense(32 * len(self.branches), 1)

    def forward(self, *streams: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Offline and online logits, each (batch, snippets). Rows past `lengths` are padding."""
        inputs, snippets = stacked(*streams), streams[0].shape[1]
        fused = self.fusion(inputs)
        real = real_rows(fused, snippets if lengths is None else lengths)
        online, _ = self._causal_head(fused, None)
        graphs = {
            "holistic": lambda: holistic_graph(inputs, real),
            "localized": lambda: decay_graph(self.localized_scale, real),
            "score": lambda: score_graph(online.detach().sigmoid(), real),
        }
        outputs = [
            branch(fused, residual, graphs[name]())
            for (name, branch), residual in zip(
                self.branches.items(), self._residuals(fused * real.to(fused.dtype)), strict=True
            )
        ]
        with full_precision(fused):
            offline = self.offline_head(torch.cat(outputs, dim=2))
        return offline[:, :snippets, 0], online[:, :snippets]

    def offline(self, *streams: Tensor, lengths: Tensor | None = None) -> Tensor:
        return self.forward(*streams, lengths=lengths)[0]

    def online(self, *streams: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The causal logits alone. They need no graph, and padding cannot reach back to them."""
        return self.step(*streams, history=None)[0]

    def step(self, *streams: Tensor, history: Tensor | None) -> tuple[Tensor, Tensor]:
        """Causal logits of the next snippets, and the history to pass with those after them."""
        fused = self.fusion(stacked(*streams))[:, : streams[0].shape[1]]
        return self._causal_head(fused, history)

    def _residuals(self, fused: Tensor) -> Sequence[Tensor]:
        """Every branch's first residual, in one product."""
        taps = [layer for layer in self.branches.modules() if isinstance(layer, Taps)]
        weight = torch.cat([layer.matrix for layer in taps])
        bias = torch.cat([layer.get_parameter("bias") for layer in taps])
        return linear(windows(fused, before=2, after=2), weight, bias).chunk(len(taps), dim=2)

    def _causal_head(self, fused: Tensor, history: Tensor | None) -> tuple[Tensor, Tensor]:
        with full_precision(fused):
            hidden = self.online_layers(fused.float())
            if history is None:
                history = hidden.new_zeros(len(hidden), HISTORY_SNIPPETS, hidden.shape[2])
            hidden = torch.cat([history, hidden], dim=1)
            recent = windows(hidden, before=HISTORY_SNIPPETS, after=0)[:, HISTORY_SNIPPETS:]
            return self.online_head(recent)[..., 0], hidden[:, -HISTORY_SNIPPETS:]


def holistic_graph(inputs: Tensor, real: Tensor) -> Graph:
    """Snippets are related by the cosine of their inputs. A weak edge keeps the weight exp(0)."""
    inverse_norms = 1 / inputs.norm(dim=2, keepdim=True).float().clamp_min(1e-10)

    def affinity(rows: slice, columns: slice) -> Tensor:
        cosines = dot_products(inputs[:, rows], inputs[:, columns]).float()
        cosines.mul_(inverse_norms[:, rows]).mul_(inverse_norms[:, columns].mT)
        return functional.threshold(cosines, SIMILARITY_THRESHOLD, 0, inplace=True)

    return softmax_graph(affinity, real)


def score_graph(scores: Tensor, real: Tensor) -> Graph:
    """Snippets are related by how close their online scores are."""

    def affinity(rows: slice, columns: slice) -> Tensor:
        gaps = (scores[:, rows, None] - scores[:, None, columns]).abs_()
        return gaps.mul_(-10).add_(5).sigmoid_()

    return softmax_graph(affinity, real)
