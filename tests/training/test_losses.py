import json

import numpy as np
import pytest
import torch
from torch.nn import functional

import xdeval
from xdeval.detectors.trained import module_of
from xdeval.training.batches import Chunk
from xdeval.training.learners import HLNetLearner
from xdeval.training.losses import as_segments, distillation_loss, ranking_losses
from xdeval.training.recipes import Recipe, make_recipe

NAMES = {"offline": "clas_offline", "online": "clas_online", "distillation": "centropy"}


@pytest.fixture(scope="module")
def recorded(shared):
    reference = json.loads((shared / "reference/hlnet_loss.json").read_text())
    chunks = {}
    with np.load(shared / "reference/inputs.npz") as inputs:
        for case, label in zip(reference["cases"], reference["labels"], strict=True):
            rgb, audio = inputs[f"{case}/rgb"][0], inputs[f"{case}/audio"]
            rows = np.linspace(0, len(rgb) - 1, min(len(rgb), 200), dtype=int)
            streams = [torch.tensor(stream[None, rows]).float() for stream in (rgb, audio)]
            chunks[case] = Chunk(streams, torch.tensor([len(rows)]), torch.tensor([label]))
    return reference["alone"], chunks


@pytest.fixture
def learner(shared):
    return HLNetLearner(module_of(xdeval.load_detector("hlnet")), Recipe(precision="float32"), 0)


def test_terms_match_the_authors(recorded, learner, device):
    expected, chunks = recorded
    learner.module.to(device)
    for case, chunk in chunks.items():
        *streams, lengths, labels = (
            tensor.to(device) for tensor in (*chunk.streams, chunk.lengths, chunk.labels)
        )
        found = learner.losses(Chunk(streams, lengths, labels))
        for ours, theirs in NAMES.items():
            # Their t200 saturates in float32.
            tolerance = 0.02 if case == "t200" else 1e-5
            assert found[ours].item() == pytest.approx(expected[case][theirs], abs=tolerance)
        assert found["loss"].item() == pytest.approx(expected[case]["total"], abs=2 * tolerance)


def test_a_padded_batch_equals_the_mean_of_its_members(recorded, learner):
    members = list(recorded[1].values())
    padded = Chunk(
        [
            torch.cat([functional.pad(s, (0, 0, 0, 208 - s.shape[1]), value=3) for s in streams])
            for streams in zip(*(member.streams for member in members), strict=True)
        ],
        torch.cat([member.lengths for member in members]),
        torch.cat([member.labels for member in members]),
    )

    def loss_and_gradient(batch):
        terms, gradients = learner.gradients(batch)
        return terms["loss"], torch.cat([gradient.flatten() for gradient in gradients])

    together, apart = loss_and_gradient([padded]), loss_and_gradient(members)
    torch.testing.assert_close(together, apart, atol=2e-4, rtol=1e-4)


def test_chunks_on_several_threads_repeat_exactly(recorded, learner):
    def gradients():
        torch.manual_seed(0)
        return torch.cat(
            [g.flatten() for g in learner.gradients(list(recorded[1].values()) * 2)[1]]
        )

    learner.module.train()
    first = gradients()
    assert all(torch.equal(first, gradients()) for _ in range(5))


def test_distillation_stays_finite():
    logits = torch.tensor([[500.0]])
    assert distillation_loss(logits, -logits, torch.tensor([[True]])).item() == 500


def test_ranking_by_hand():
    scores = torch.tensor([[0.1, 0.9], [0.3, 0.2], [0.5, 0.0]])
    terms = ranking_losses(scores, torch.tensor([1.0, 0, 0]))
    assert [term.item() for term in terms.values()] == pytest.approx([0.5, 0.64, 1.0])
    rows = torch.arange(64.0).expand(2, 64)[..., None]
    segments = as_segments(rows, torch.tensor([64, 2]))[..., 0]
    assert segments.tolist() == [[2 * at + 0.5 for at in range(32)], [0] * 16 + [1] * 16]


def test_schedules():
    release, paper = (make_recipe("hlnet", name, {}) for name in ("release", "paper"))
    rates = [release.learning_rate * release.rate_factor(epoch) for epoch in (1, 9, 10, 50)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5])
    rates = [paper.learning_rate * paper.rate_factor(epoch) for epoch in (10, 11, 31)]
    assert rates == pytest.approx([1e-3, 1e-4, 1e-5])
