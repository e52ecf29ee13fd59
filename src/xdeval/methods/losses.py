"""Losses from video-level labels. Each gives a value for every sample, and ignores padding."""

import torch
from torch import Tensor
from torch.nn import functional


def top_k_mean(logits: Tensor, real: Tensor) -> Tensor:
    """The mean of each sample's T // 16 + 1 highest logits."""
    counts = real.sum(dim=1) // 16 + 1
    top = logits.masked_fill(~real, -torch.inf).topk(logits.shape[1] // 16 + 1, dim=1).values
    wanted = torch.arange(top.shape[1], device=top.device) < counts[:, None]
    return top.where(wanted, 0).sum(dim=1) / counts


def top_k_loss(logits: Tensor, real: Tensor, labels: Tensor) -> Tensor:
    pooled = top_k_mean(logits.float(), real)
    return functional.binary_cross_entropy_with_logits(pooled, labels, reduction="none")
