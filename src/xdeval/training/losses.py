"""Losses from video-level labels. Each gives a value for every sample, and ignores padding."""

import torch
from torch import Tensor
from torch.nn import functional

from xdeval.timebase import SEGMENTS


def top_k_mean(logits: Tensor, real: Tensor) -> Tensor:
    """The mean of each sample's T // 16 + 1 highest logits."""
    counts = real.sum(dim=1) // 16 + 1
    top = logits.masked_fill(~real, -torch.inf).topk(logits.shape[1] // 16 + 1, dim=1).values
    wanted = torch.arange(top.shape[1], device=top.device) < counts[:, None]
    return top.where(wanted, 0).sum(dim=1) / counts


def top_k_loss(logits: Tensor, real: Tensor, labels: Tensor) -> Tensor:
    pooled = top_k_mean(logits.float(), real)
    return functional.binary_cross_entropy_with_logits(pooled, labels, reduction="none")


def distillation_loss(offline: Tensor, online: Tensor, real: Tensor) -> Tensor:
    """The offline head teaches the online one. logsigmoid keeps this finite."""
    terms = -offline.detach().sigmoid() * functional.logsigmoid(online)
    return terms.where(real, 0).sum(dim=1) / real.sum(dim=1)


def as_segments(rows: Tensor, lengths: Tensor) -> Tensor:
    """(samples, snippets, width) to the means of 32 equal parts, each of at least one snippet."""
    edges = torch.arange(SEGMENTS + 1, device=rows.device) * lengths[:, None] // SEGMENTS
    first = edges[:, :-1, None]
    stop = torch.maximum(edges[:, 1:, None], first + 1)
    steps = torch.arange(rows.shape[1], device=rows.device)
    return (((steps >= first) & (steps < stop)) / (stop - first)) @ rows


def ranking_losses(scores: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Sultani's three terms, as means over every violent and normal pair of a batch."""
    violent, normal = scores[labels > 0], scores[labels == 0]
    hinges = (1 - violent.amax(dim=1)[:, None] + normal.amax(dim=1)).relu()
    return {
        "ranking": hinges.sum() / max(hinges.numel(), 1),
        "smoothness": violent.diff(dim=1).square().sum() / max(len(violent), 1),
        "sparsity": violent.sum() / max(len(violent), 1),
    }
