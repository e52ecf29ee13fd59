"""The paper's four baselines. Each scores a snippet from its own features alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.dropout import Dropout
from xdeval.detectors.networks.layers import Dense

LANDMARKS = 512


class Standardised(nn.Module):
    """Base of the baselines that see each feature with mean 0 and variance 1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit_scale(self, rows: Tensor) -> None:
        spread = rows.std(dim=0, correction=0)
        self.mean.copy_(rows.mean(dim=0))
        self.scale.copy_(torch.where(spread > 1e-6, 1 / spread, 1))

    def inputs(self, *streams: Tensor) -> Tensor:
        return (torch.cat(streams, dim=-1) - self.mean) * self.scale


class SVM(Standardised):
    """A linear SVM. Its logit is the decision value."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.head = nn.Linear(width, 1)

    def forward(self, *streams: Tensor) -> Tensor:
        logits: Tensor = self.head(self.inputs(*streams))
        return logits[..., 0]


class OneClassSVM(Standardised):
    """An RBF one-class SVM in Nystroem's approximation. Its logit is minus the decision value."""

    landmarks: Tensor
    whitening: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("landmarks", torch.zeros(LANDMARKS, width))
        self.register_buffer("whitening", torch.zeros(LANDMARKS, LANDMARKS))
        self.head = nn.Linear(LANDMARKS, 1)

    def embed(self, *streams: Tensor) -> Tensor:
        rows = self.inputs(*streams)
        distances = torch.cdist(rows.flatten(0, -2), self.landmarks).square_()
        kernel = distances.div_(-rows.shape[-1]).exp_()
        return (kernel @ self.whitening.T).reshape(*rows.shape[:-1], -1)

    def forward(self, *streams: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(*streams))
        return logits[..., 0]


class Autoencoder(Standardised):
    """After Hasan et al., CVPR 2016. Its logit is the logarithm of the reconstruction error."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.layers = nn.Sequential(
            Dense(width, 512, "relu"),
            Dense(512, 128, "relu"),
            Dense(128, 32),
            Dense(32, 128, "relu"),
            Dense(128, 512, "relu"),
            Dense(512, width),
        )

    def errors(self, *streams: Tensor) -> Tensor:
        rows = self.inputs(*streams)
        errors: Tensor = (self.layers(rows) - rows).square().mean(dim=-1)
        return errors

    def forward(self, *streams: Tensor) -> Tensor:
        return (self.errors(*streams) + 1e-12).log()


class RankingMLP(nn.Module):
    """Sultani et al., CVPR 2018: three layers over features of unit length."""

    def __init__(self, width: int, *, dropout: float = 0.6) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Dense(width, 512, "relu"), Dropout(dropout), Dense(512, 32), Dropout(dropout)
        )
        self.head = Dense(32, 1)

    def forward(self, *streams: Tensor) -> Tensor:
        rows = torch.cat([functional.normalize(stream, dim=-1) for stream in streams], dim=-1)
        logits: Tensor = self.head(self.layers(rows))
        return logits[..., 0]
