"""The released checkpoints against outputs recorded from their authors' code, on real rows."""

import json

import numpy as np
import pytest
import torch

from xdeval import Batch, load_benchmark, load_detector, run_detector
from xdeval.detectors.modules import method_of
from xdeval.features import select_videos
from xdeval.methods import METHODS, RELEASES


@pytest.fixture(scope="module")
def cases(shared):
    """The inputs from which the authors' outputs were recorded, and the two real videos."""
    with np.load(shared / "reference/inputs.npz") as saved:
        inputs = {
            case: [saved[f"{case}/rgb"].astype("f4"), saved[f"{case}/audio"].astype("f4")[None]]
            for case in {key.partition("/")[0] for key in saved}
        }
    real = select_videos(shared / "mirror/annadeng8", {"rgb": 1024, "audio": 128})
    return inputs | {video.id: video.load() for video in real}


@pytest.mark.parametrize("name", RELEASES)
def test_outputs_match_the_authors(shared, cases, name, device):
    recorded = np.load(shared / f"reference/{name.replace('-', '_')}.npz")
    assert {key.partition("/")[0] for key in recorded} == set(cases)
    logit_tolerance = 5e-3 if name == "hypervd" else 5e-4
    for mode in METHODS[name].modes:
        field = {"hlnet": f"{mode}_{{}}", "hypervd": "{}_float64"}.get(name, "{}")
        scorer = load_detector(name).scorer(mode, device=device)
        together = scorer.means(list(cases.values()))
        for case, (rgb, audio) in cases.items():
            logits, scores = (recorded[f"{case}/{field.format(k)}"] for k in ("logits", "scores"))
            assert abs(scorer.logits(rgb, audio).numpy() - logits).max() < logit_tolerance
            assert abs(scorer.mean(rgb, audio) - scores).max() < 1e-5
            assert abs(next(together)[:, 0] - scores).max() < 1e-5
            if name == "hypervd":
                assert abs(scorer.mean(rgb, audio) - recorded[f"{case}/scores"]).max() < 3e-3


def test_hlnets_loss_matches_the_authors(shared, cases):
    reference = json.loads((shared / "reference/hlnet_loss.json").read_text())
    names = {"offline": "clas_offline", "online": "clas_online", "distillation": "centropy"}
    method = method_of(load_detector("hlnet"))
    for case, label in zip(reference["cases"], reference["labels"], strict=True):
        length = cases[case][0].shape[1]
        rows = np.linspace(0, length - 1, min(length, 200), dtype=int)
        found = method.loss(
            Batch(
                streams=[torch.tensor(stream[:1, rows]) for stream in cases[case]],
                lengths=torch.tensor([len(rows)]),
                labels=torch.tensor([label]),
                classes=torch.zeros(1, 0),
            )
        )
        tolerance = 0.02 if case == "t200" else 1e-5  # Their t200 saturates in float32.
        for ours, theirs in names.items():
            assert found[ours].item() == pytest.approx(
                reference["alone"][case][theirs], abs=tolerance
            )


def test_real_videos_match_a_third_partys_run(shared, mirrored):
    benchmark = load_benchmark()
    for mode, file in {"offline": "off.npy", "online": "on.npy"}.items():
        flat = np.load(mirrored(f"XDVioDet/{file}")).ravel()
        theirs = dict(
            zip(benchmark.ids, np.split(flat, benchmark.first_frames[1:-1] // 16), strict=True)
        )
        ours = run_detector("hlnet", shared / "mirror/annadeng8", mode=mode, partial=True)
        assert (len(ours.values), ours.info.mode, ours.info.modality) == (2, mode, "rgb+audio")
        for video, scores in ours.values.items():
            np.testing.assert_allclose(scores, theirs[video], rtol=1e-3)
            assert abs(scores - theirs[video]).max() < 1e-5
