"""RTFM: Tian et al., "Weakly-supervised Video Anomaly Detection with Robust Temporal Feature
Magnitude Learning", ICCV 2021."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.devices import full_precision
from xdeval.accel.dropout import Dropout
from xdeval.errors import InputError
from xdeval.methods.base import Batch, Method, Task, Terms
from xdeval.methods.layers import Dense, ThreeTaps, real_rows, stacked, taps_side_by_side
from xdeval.methods.settings import Count, Share, Weight
from xdeval.timebase import SEGMENTS

DILATIONS = (1, 2, 4)
_RELEASE = {
    "epochs": 600,  # On UCF-Crime, the authors' 15,000 steps.
    "batch_size": 64,
    "training_segments": SEGMENTS,
    "weight_decay": 0.005,
    "precision": "auto",
}


class RowNorm(nn.BatchNorm1d):
    """Batch normalisation of (samples, snippets, width)."""

    def forward(self, input: Tensor) -> Tensor:
        result = super().forward(input.flatten(0, 1))
        if result.requires_grad:  # Its gradient is several times slower on a slice of a wider one.
            result.register_hook(Tensor.contiguous)  # type: ignore[no-untyped-call]
        return result.view_as(input)


class NonLocal(nn.Module):
    """Each snippet gathers the mean of all, weighted by dot products with no softmax."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = max(width // 2, 1)
        self.query, self.key, self.value = (Dense(width, inner) for _ in range(3))
        self.mix, self.norm = Dense(inner, width), RowNorm(width)
        nn.init.zeros_(self.norm.weight)

    def forward(self, rows: Tensor, real: Tensor) -> Tensor:
        query, key = self.query(rows), self.key(rows)
        value = self.value(rows) * (real / real.sum(dim=1, keepdim=True)).to(key.dtype)
        # The second order needs no matrix of snippets by snippets.
        short = rows.shape[1] < key.shape[2]
        gathered = (query @ key.mT) @ value if short else query @ (key.mT @ value)
        result: Tensor = self.norm(self.mix(gathered)) + rows
        return result


class RTFM(Method):
    """The authors' layers are for features 2048 wide. Here they scale with any width."""

    returns = "logits"
    sampler = "paired"
    crops_together = True
    recipes: ClassVar = {"release": _RELEASE, "small": _RELEASE | {"epochs": 50, "min_steps": 4}}
    authors_streams: ClassVar = {"i3d": 2048}
    authors_layers: ClassVar = {
        **{f"dilated.{at}": f"Aggregate.conv_{at + 1}.0" for at in range(3)},
        **{f"dilated_norms.{at}": f"Aggregate.conv_{at + 1}.2" for at in range(3)},
        "narrow": "Aggregate.conv_4.0",
        "non_local.query": "Aggregate.non_local.theta",
        "non_local.key": "Aggregate.non_local.phi",
        "non_local.value": "Aggregate.non_local.g",
        "non_local.mix": "Aggregate.non_local.W.0",
        "non_local.norm": "Aggregate.non_local.W.1",
        "fuse": "Aggregate.conv_5.0",
        "fuse_norm": "Aggregate.conv_5.2",
        "classifier.0": "fc1",
        "classifier.2": "fc2",
        "head": "fc3",
    }

    def __init__(
        self,
        task: Task,
        *,
        dropout: Share = 0.7,
        top: Count = 3,
        margin: Weight = 100.0,
        magnitude: Weight = 1e-4,
        smoothness: Weight = 8e-4,
        sparsity: Weight = 8e-3,
    ) -> None:
        super().__init__(task)
        self.top, self.margin = top, margin
        self.weights = {"magnitude": magnitude, "smoothness": smoothness, "sparsity": sparsity}
        width, quarter = task.width, -(-task.width // 4)
        self.dilated = nn.ModuleList(ThreeTaps(width, quarter, each) for each in DILATIONS)
        self.dilated_norms = nn.ModuleList(RowNorm(quarter) for _ in DILATIONS)
        self.narrow = Dense(width, quarter, "relu", bias=False)
        self.non_local = NonLocal(quarter)
        self.fuse, self.fuse_norm = ThreeTaps(4 * quarter, width, bias=False), RowNorm(width)
        self.dropout, self.choice_dropout = Dropout(dropout), Dropout(dropout)
        self.classifier = nn.Sequential(
            Dense(width, 512, "relu"), Dropout(dropout), Dense(512, 128, "relu"), Dropout(dropout)
        )
        self.head = Dense(128, 1)

    def forward(self, *streams: Tensor, lengths: Tensor | None = None) -> Terms:
        """The logits (samples, snippets), and the features (samples, snippets, width)."""
        rows, snippets = stacked(*streams), streams[0].shape[1]
        real = real_rows(rows, snippets if lengths is None else lengths)
        padded = lengths is not None or rows.shape[1] > snippets
        rows = rows * real.to(rows.dtype) if padded else rows
        scales = zip(self.dilated, self.dilated_norms, strict=True)
        parts = [norm(taps(rows).relu_()) for taps, norm in scales]
        joined = torch.cat([*parts, self.non_local(self.narrow(rows), real)], dim=2)
        joined = joined * real.to(joined.dtype) if padded else joined
        features = self.dropout(self.fuse_norm(self.fuse(joined).relu_()) + rows)
        hidden = self.classifier(features)
        with full_precision(hidden):
            logits = self.head(hidden.float())
        return {"logits": logits[:, :snippets, 0], "features": features}

    def initialise(self, sample: Batch) -> None:
        for layer in self.modules():
            if isinstance(layer, Dense | ThreeTaps):
                # The bound is that of a convolution, whose three taps count on both sides.
                gain = 1 if isinstance(layer, Dense) else layer.xavier_gain
                nn.init.xavier_uniform_(layer.weight, gain)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def loss(self, batch: Batch) -> Terms:
        """The snippets with the largest features stand for their video."""
        if not batch.real.all():
            raise InputError("rtfm needs videos of one length; set training_segments above 0")
        outputs, by_video = self(*batch.streams), (-1, batch.crops)
        scores = outputs["logits"].sigmoid().unflatten(0, by_video).mean(dim=1)
        features = outputs["features"].unflatten(0, by_video)
        with full_precision(scores):
            sizes = features.detach().norm(dim=3, dtype=torch.float32).mean(dim=1)
            chosen = self.choice_dropout(sizes).topk(min(self.top, sizes.shape[1])).indices
            typical = features.take_along_dim(chosen[:, None, :, None], dim=2).float().mean(dim=2)
            of_normal, of_violent = typical.norm(dim=2).chunk(2)
            # As in the authors' code, these run through all the violent videos as through one.
            violent = scores.chunk(2)[1].flatten()
            terms = {
                "magnitude": ((self.margin - of_violent).abs() + of_normal).square().mean(),
                "smoothness": violent.diff().square().sum(),
                "sparsity": violent.norm(),
            }
            pooled, labels = scores.gather(1, chosen).mean(dim=1), batch.labels[:: batch.crops]
            classification = functional.binary_cross_entropy(pooled.nan_to_num(), labels)
        weighted = {name: self.weights[name] * term for name, term in terms.items()}
        return {"classification": classification, **weighted}

    @classmethod
    def from_authors(cls, name: str, tensor: Tensor) -> Tensor:
        return taps_side_by_side(tensor)
