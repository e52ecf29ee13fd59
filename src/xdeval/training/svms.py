"""scikit-learn's stochastic SVMs, fed a batch at a time so that memory stays flat."""

import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier, SGDOneClassSVM
from torch import Tensor, nn

from xdeval.detectors.networks.baselines import LANDMARKS, SVM, OneClassSVM
from xdeval.training.batches import Batch
from xdeval.training.learners import Learner, Terms


class SVMLearner(Learner):
    """Every snippet takes its video's label."""

    module: SVM
    resumable = False

    def initialise(self, rows: Tensor) -> None:
        self.module.fit_scale(rows)
        alpha = max(self.recipe.weight_decay, 1e-8)
        self.model = SGDClassifier(alpha=alpha, average=True, random_state=self.seed)

    @torch.no_grad()
    def step(self, batch: Batch, epoch: int) -> Terms:
        rows = torch.cat([self.module.inputs(*chunk.streams)[chunk.real] for chunk in batch])
        labels = torch.cat([chunk.labels.repeat_interleave(chunk.lengths) for chunk in batch])
        self.model.partial_fit(rows.cpu().numpy(), labels.cpu().numpy(), classes=[0, 1])
        _set(self.module.head, self.model.coef_, self.model.intercept_)
        return {"loss": (1 - (2 * labels - 1) * self.module.head(rows)[:, 0]).relu().mean()}


class OneClassLearner(Learner):
    module: OneClassSVM
    normal_only = True
    resumable = False

    def initialise(self, rows: Tensor) -> None:
        self.module.fit_scale(rows)
        count = min(LANDMARKS, len(rows))
        kernel = Nystroem(gamma=1 / rows.shape[1], n_components=count, random_state=self.seed)
        kernel.fit(self.module.inputs(rows).double().cpu().numpy())
        self.module.landmarks[:count] = torch.from_numpy(kernel.components_)
        self.module.whitening[:count, :count] = torch.from_numpy(kernel.normalization_)
        self.model = SGDOneClassSVM(nu=self.recipe.nu, random_state=self.seed)

    @torch.no_grad()
    def step(self, batch: Batch, epoch: int) -> Terms:
        rows = torch.cat([self.module.embed(*chunk.streams)[chunk.real] for chunk in batch])
        self.model.partial_fit(rows.double().cpu().numpy())
        _set(self.module.head, -self.model.coef_, self.model.offset_)
        return {"loss": self.module.head(rows).relu().mean()}


def _set(layer: nn.Linear, weight: object, bias: object) -> None:
    layer.weight.copy_(torch.as_tensor(weight))
    layer.bias.copy_(torch.as_tensor(bias))
