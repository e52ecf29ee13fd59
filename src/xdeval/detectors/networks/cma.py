"""CMA: Pu and Wu, "Audio-Guided Attention Network", ICCECE 2022."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.detectors.networks.layers import Dense, Taps, full_precision, stacked, windows

QUERIES_AT_ONCE = 512


class CMA(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.distance_weight = nn.Parameter(torch.zeros(1))
        self.distance_bias = nn.Parameter(torch.zeros(1))
        self.query = Dense(128, 128)
        self.key = Dense(1024, 128)
        self.value = Dense(1024, 128)
        self.mix = Dense(128, 1024)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(1024), Dense(1024, 512), nn.GELU(), Dense(512, 128)
        )
        self.head = Taps(128, 1, 7)

    def forward(self, rgb: Tensor, audio: Tensor) -> Tensor:
        """(batch, snippets, 1024) and (batch, snippets, 128) to logits (batch, snippets)."""
        snippets, rgb = rgb.shape[1], stacked(rgb)
        query = self.query(stacked(audio))[:, None]
        key, value = (layer(rgb)[:, None, :snippets] for layer in (self.key, self.value))
        positions = torch.arange(rgb.shape[1], device=rgb.device, dtype=torch.float32)
        attended = [
            functional.scaled_dot_product_attention(
                queries, key, value, attn_mask=self._closeness(own[:, None] - positions[:snippets])
            )
            for queries, own in zip(
                torch.split(query, QUERIES_AT_ONCE, dim=2),
                torch.split(positions, QUERIES_AT_ONCE),
                strict=True,
            )
        ]
        hidden = self.feed_forward(self.mix(torch.cat(attended, dim=2)[:, 0]).add_(rgb)).float()
        with full_precision(hidden):
            logits: Tensor = self.head(windows(hidden, before=6, after=0))
        return logits[:, :snippets, 0]

    def _closeness(self, distances: Tensor) -> Tensor:
        exponent = (self.distance_weight * distances.square() + self.distance_bias).abs()
        # exp is slow where it underflows, and exp(-50) is already lost beside an attention logit.
        return (-exponent.clamp_max(50)).exp()
