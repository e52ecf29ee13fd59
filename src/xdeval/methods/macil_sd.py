"""MACIL-SD's audio-visual network: Yu et al., arXiv:2207.05500."""

from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.devices import full_precision
from xdeval.methods import RELEASED_STREAMS
from xdeval.methods.base import Method, Task
from xdeval.methods.layers import Dense, key_mask, stacked

WIDTH = 128
HEADS = 4


class MacilSD(Method):
    returns = "logits"
    authors_streams = RELEASED_STREAMS
    authors_layers: ClassVar = {
        "embed_rgb": "fc_v",
        "embed_audio": "fc_a",
        "query_norm": "cma.layer.sublayer.0.norm",
        "query": "cma.layer.self_attn.linears.0",
        "key": "cma.layer.self_attn.linears.1",
        "value": "cma.layer.self_attn.linears.2",
        "mix": "cma.layer.self_attn.linears.3",
        "feed_forward.0": "cma.layer.sublayer.1.norm",
        "feed_forward.1": "cma.layer.feed_forward.w_1",
        "feed_forward.2": "cma.layer.feed_forward.w_2",
        "head": "att_mmil.fc",
    }

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        rgb, audio = task.two_widths()
        self.embed_rgb = Dense(rgb, WIDTH)
        self.embed_audio = Dense(audio, WIDTH)
        self.query_norm = nn.LayerNorm(WIDTH)
        self.query = Dense(WIDTH, WIDTH)
        self.key = Dense(WIDTH, WIDTH)
        self.value = Dense(WIDTH, WIDTH)
        self.mix = Dense(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), Dense(WIDTH, WIDTH, "relu"), Dense(WIDTH, WIDTH)
        )
        self.head = Dense(WIDTH, 1)

    def forward(self, rgb: Tensor, audio: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(batch, snippets, 1024) and (batch, snippets, 128) to logits (batch, snippets)."""
        seen, heard = self.embed_rgb(stacked(rgb)), self.embed_audio(stacked(audio))
        snippets, mask = rgb.shape[1], key_mask(rgb, lengths)
        return self._logits(seen, heard, snippets, mask) + self._logits(heard, seen, snippets, mask)

    def _logits(self, own: Tensor, other: Tensor, snippets: int, mask: Tensor | None) -> Tensor:
        """One stream attends to the other. The same layer serves both directions."""
        query, key, value = (
            rows.unflatten(2, (HEADS, -1)).transpose(1, 2)
            for rows in (self.query(self.query_norm(own)), self.key(other), self.value(other))
        )
        attended = functional.scaled_dot_product_attention(
            query, key[:, :, :snippets], value[:, :, :snippets], mask
        )
        hidden = own.float() + self.mix(attended.transpose(1, 2).flatten(2))
        hidden = hidden + self.feed_forward(hidden)
        with full_precision(hidden):
            logits: Tensor = self.head(hidden)
        return logits[:, :snippets, 0]
