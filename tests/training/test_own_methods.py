import json
import random
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import xdeval

FACTORY = """
import torch, xdeval

SIZES = []

class Net(torch.nn.Module):
    def __init__(self, hidden, squash, outputs):
        super().__init__()
        self.first, self.norm = torch.nn.Linear(64, hidden), torch.nn.BatchNorm1d(hidden)
        self.last, self.squash = torch.nn.Linear(hidden, outputs), squash

    def forward(self, rgb):
        SIZES.extend([len(rgb)] * self.training)
        hidden = self.norm(self.first(rgb).mT).mT
        return hidden, self.last(hidden).sigmoid() if self.squash else self.last(hidden)

def make(hidden=4, squash=False, classes=()):
    module = Net(hidden, squash, len(classes) or 1)
    return xdeval.torch_detector(module, streams={"rgb": 64}, classes=classes, output=1)
"""


class Ranker(xdeval.Method):
    """It uses every source of chance, and an optimiser with its own state."""

    causal = per_class = True
    sampler = "paired"
    recipes: ClassVar = {"default": {"epochs": 6, "batch_size": 16, "learning_rate": 0.03}}
    fail_in_epoch = None

    def __init__(self, task, *, margin=1.0, noisy=True):
        super().__init__(task)
        self.layer, self.margin, self.noisy = torch.nn.Linear(task.width, 3), margin, noisy

    def forward(self, *streams):
        rows = torch.cat(streams, dim=2)
        if self.training and self.noisy:
            rows = rows + torch.randn_like(rows) * random.random() * np.random.random()
        return {"class_logits": self.layer(rows), "rows": rows}

    def loss(self, batch):
        if batch.epoch == self.fail_in_epoch:
            raise KeyboardInterrupt
        peaks = self(*batch.streams)["class_logits"].topk(4, dim=1).values.mean(dim=1)
        normal, violent = peaks.amax(dim=1).chunk(2)
        kinds = torch.nn.functional.binary_cross_entropy_with_logits(peaks, batch.classes)
        return {"ranking": (self.margin - violent + normal).relu(), "kinds": 3 * kinds}

    def optimizer(self, settings):
        return torch.optim.SGD(self.parameters(), settings.learning_rate, momentum=0.9)


def weights(run):
    return {k: t.tobytes() for k, t in load_file(Path(run, "model.safetensors")).items()}


def test_a_method_with_its_own_loss_and_classes(planted, tmp_path):
    result = xdeval.train(Ranker, out=tmp_path, margin="2", epochs=15, **planted)
    assert result.evaluations["online"].roc_auc > 80
    header, first, *_ = (line.split(",") for line in (tmp_path / "log.csv").read_text().split())
    assert header == ["epoch", "loss", "ranking", "kinds", "seconds"]
    assert float(first[1]) == pytest.approx(float(first[2]) + float(first[3]))
    assert json.loads((tmp_path / "settings.json").read_text())["settings"]["margin"] == 2.0
    scores = np.load(tmp_path / "scores-online.npz")
    named = [(video, scores[video]) for video in scores if video.endswith("-0-0")]
    right = [f"_{['B1', 'B2', 'G'][s[:, 1:].max(axis=0).argmax()]}-" in v for v, s in named]
    assert np.mean(right) > 0.7
    header, *rows = planted["annotations"].read_text().split()
    rows = [
        f"{row},{row.partition('_label_')[2].partition('-')[0] * ('-0-0' in row)}" for row in rows
    ]
    (tmp_path / "classes.csv").write_text("\n".join([f"{header},class", *rows]))
    found = xdeval.segment_map(tmp_path, annotations=tmp_path / "classes.csv")
    assert found.class_events == {"B1": 5, "B2": 5, "G": 5}
    assert found.mean_violent_map > 0


def test_an_own_method_resumes_to_the_same_weights(planted, tmp_path, monkeypatch):
    monkeypatch.setattr("xdeval.training.loop.SAVE_EVERY_SECONDS", 0)
    state = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    xdeval.train(Ranker, out=tmp_path / "whole", select="val", **planted)
    assert state == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    monkeypatch.setattr(Ranker, "fail_in_epoch", 4)
    with pytest.raises(KeyboardInterrupt):
        xdeval.train(Ranker, out=tmp_path / "stopped", select="val", **planted)
    monkeypatch.setattr(Ranker, "fail_in_epoch", 3)  # Which it must not repeat.
    xdeval.train(Ranker, out=tmp_path / "stopped", select="val", **planted)
    assert weights(tmp_path / "stopped") == weights(tmp_path / "whole")


def test_a_module_gets_whole_batches_and_is_squashed_once(planted, here):
    Path("plain_net.py").write_text(FACTORY)
    options = {"epochs": 4, "batch_size": 45, "learning_rate": 0.05, **planted}
    plain, squashed = (
        xdeval.train("plain_net:make", out=f"run-{squash}", squash=squash, **options)
        for squash in ("false", "true")
    )
    assert set(__import__("plain_net").SIZES) == {45}
    assert plain.runs[0]["loss"] == pytest.approx(squashed.runs[0]["loss"], rel=1e-3)
    assert plain.evaluations["offline"].ap == pytest.approx(
        squashed.evaluations["offline"].ap, abs=0.1
    )
    xdeval.train("plain_net:make", out="classed", classes="normal,B1,B2,G", hidden=7, **options)
    assert xdeval.load_detector("classed").classes == ("B1", "B2", "G")
    with pytest.raises(xdeval.InputError, match="has no class G"):
        xdeval.train("plain_net:make", out="other", classes="B1,B2", **options)


def test_a_sweep_of_any_settings(cli, planted, flags, here):
    Path("plain_net.py").write_text(FACTORY)
    vary = ["--vary", "squash=false,true", "--vary", "hidden=4,2"]
    command = ["ablate", "plain_net:make", *vary, "--epochs", 1, "--seeds", 1, *flags]
    lines = cli(*command, "--format", "markdown").out.splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:3]] for line in lines if line[:1] == "|"]
    assert [cells[0], *cells[2:]] == [
        ["squash", "hidden"],
        ["", "4"],
        ["", "2"],
        ["✓", "4"],
        ["✓", "2"],
    ]
    values = {"squash": [False, True], "hidden": [4, 2]}
    result = xdeval.ablate(
        "plain_net:make", out="ablation", vary=values, epochs=1, seeds=1, **planted
    )
    assert json.loads(cli(*command, "--json").out) == json.loads(json.dumps(result.to_dict()))
    assert len(result.comparison.differences) == 3
    assert len(list(Path("ablation").iterdir())) == 4
    for wrong, message in [
        ("hiden=1,2", "unknown"),
        ("hidden=1", "from 2 to"),
        ("mode=online,offline", "no online"),
    ]:
        assert message in cli("ablate", "plain_net:make", "--vary", wrong, *flags).err


def test_train_agrees_with_its_function(cli, planted, flags, tmp_path):
    options = ["--set", "dropout=0.2", "--epochs", 2, "--protocol", "lavad", "--modalities", "rgb"]
    printed = json.loads(
        cli("train", "sultani", "--out", tmp_path / "a/run", *options, *flags, "--json").out
    )
    keywords = {"dropout": 0.2, "epochs": 2, "protocol": "lavad", "modalities": ["rgb"]}
    result = xdeval.train("sultani", out=tmp_path / "b/run", **keywords, **planted)
    assert printed["evaluations"] == json.loads(json.dumps(result.to_dict()))["evaluations"]
    assert weights(tmp_path / "a/run") == weights(tmp_path / "b/run")
