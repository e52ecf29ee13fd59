from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from methods import seeded
from torch.nn import functional

from xdeval import Batch, Settings, Task
from xdeval.accel.dropout import Noise
from xdeval.detectors.modules import method_of
from xdeval.methods.baselines import ranking_terms
from xdeval.methods.hlnet import HLNet, distillation_loss
from xdeval.training.loop import Learner


def batch_of(streams, labels, lengths=None, crops=1):
    return Batch(
        streams=[torch.as_tensor(stream) for stream in streams],
        lengths=torch.tensor(lengths or [streams[0].shape[1]] * len(streams[0])),
        labels=torch.tensor(labels).float().repeat_interleave(crops),
        classes=torch.zeros(len(streams[0]), 0),
        crops=crops,
    )


def without_chance(name, monkeypatch):
    monkeypatch.setattr(Noise, "forward", lambda _, like: torch.ones_like(like))
    method = deepcopy(method_of(seeded.detector(name))).cpu().train()
    for layer in method.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    return Learner(method, Settings())


def gradient(learner):
    return torch.cat([each.grad.flatten() for each in learner.trained])


@pytest.mark.parametrize("name", [n for n, known in seeded.recorded().items() if "terms" in known])
def test_terms_and_gradients_match_the_authors(products, name, monkeypatch):
    learner, recorded = without_chance(name, monkeypatch), seeded.recorded()[name]
    crops = 10 if learner.method.crops_together else 1
    batch = batch_of(seeded.inputs(name, 32, 4 * crops), [0, 0, 1, 1], crops=crops)
    terms = learner.differentiate([batch])
    found = {term: terms[term].item() for term in recorded["terms"]}
    assert found == pytest.approx(recorded["terms"], rel=1e-4)
    assert gradient(learner).double().norm() == pytest.approx(recorded["gradient_norm"], rel=1e-4)


def test_a_padded_batch_equals_its_parts(monkeypatch):
    learner, lengths, labels = without_chance("hlnet", monkeypatch), [2, 5, 33], [1, 0, 1]
    parts = [
        batch_of(seeded.inputs("hlnet", n, 1), [y]) for n, y in zip(lengths, labels, strict=True)
    ]
    padded = [
        torch.cat([functional.pad(s, (0, 0, 0, 40 - s.shape[1]), value=3) for s in streams])
        for streams in zip(*(part.streams for part in parts), strict=True)
    ]
    together = learner.differentiate([batch_of(padded, labels, lengths)]), gradient(learner)
    apart = learner.differentiate(parts), gradient(learner)
    torch.testing.assert_close(together, apart, atol=2e-4, rtol=1e-4)


def test_parts_on_several_threads_repeat_exactly(monkeypatch):
    monkeypatch.setattr("xdeval.training.loop.shared_cores", lambda _: nullcontext(3))
    learner = Learner(HLNet(Task({"x": 8})), Settings())
    parts = [batch_of([seeded.rows(2, length, 8)], [0, 1]) for length in range(3, 60, 7)]

    def once():
        torch.manual_seed(0)
        learner.differentiate(parts)
        return gradient(learner)

    first = once()
    assert all(torch.equal(first, once()) for _ in range(5))


def test_distillation_stays_finite():
    logits = torch.tensor([[500.0]])
    assert distillation_loss(logits, -logits, torch.tensor([[True]])).item() == 500


def test_ranking_by_hand():
    scores = torch.tensor([[0.1, 0.9], [0.3, 0.2], [0.5, 0.0]])
    terms = ranking_terms(scores, torch.tensor([1.0, 0, 0]))
    assert [term.item() for term in terms.values()] == pytest.approx([0.5, 0.64, 1.0])


@pytest.mark.parametrize(
    ("recipe", "rates"),
    [
        ("release", {1: 1e-4, 9: 1e-4, 10: 1e-5, 50: 1e-5}),
        ("paper", {10: 1e-3, 11: 1e-4, 31: 1e-5}),
    ],
)
def test_hlnets_schedules(recipe, rates):
    settings = Settings(**{k: HLNet.recipes[recipe][k] for k in ("learning_rate", "decay_after")})
    factor = HLNet(Task({"x": 1})).rate_factor
    for done in (1, 0.01):  # At the start of each epoch, and at its end.
        found = {epoch: settings.learning_rate * factor(settings, epoch - done) for epoch in rates}
        assert found == pytest.approx(rates)
