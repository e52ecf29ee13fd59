import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from xdeval.detectors import RELEASES
from xdeval.detectors.live import LiveScorer
from xdeval.detectors.networks import cma, graphs
from xdeval.errors import InputError

HEADS = [(name, mode) for name, release in RELEASES.items() for mode in release.methods]


@pytest.fixture(params=["usual", "tiny tiles, none kept"])
def tiling(request, monkeypatch):
    if request.param != "usual":
        monkeypatch.setattr(graphs, "TILE_SNIPPETS", {"cpu": 48, "cuda": 48})
        monkeypatch.setattr(graphs, "MAX_KEPT_SNIPPETS", 0)
        monkeypatch.setattr(cma, "QUERIES_AT_ONCE", 48)


@pytest.mark.parametrize(("name", "mode"), HEADS)
def test_outputs_match_the_authors(shared, released, cases, tiling, name, mode, device):
    recorded = np.load(shared / f"reference/{name.replace('-', '_')}.npz")
    assert {key.partition("/")[0] for key in recorded} == set(cases)
    field = {"hlnet": f"{mode}_{{}}", "hypervd": "{}_float64"}.get(name, "{}")
    logit_tolerance = 5e-3 if name == "hypervd" else 5e-4
    scorer = released[name].scorer(mode, device=device)
    for case, (rgb, audio) in cases.items():
        logits, scores = (recorded[f"{case}/{field.format(k)}"] for k in ("logits", "scores"))
        assert abs(scorer.logits(rgb, audio).numpy() - logits).max() < logit_tolerance
        assert abs(scorer.logits(rgb[1:2], audio).numpy() - logits[1]).max() < logit_tolerance
        assert abs(scorer.mean(rgb, audio) - scores).max() < 1e-5
        if name == "hypervd":
            assert abs(scorer.mean(rgb, audio) - recorded[f"{case}/scores"]).max() < 3e-3


@pytest.mark.parametrize(("name", "mode"), HEADS)
def test_bfloat16_is_close_and_makes_no_ties(released, cases, name, mode, device):
    rgb, audio = cases["t200"]
    exact = released[name].scorer(mode).mean(rgb[:1], audio)
    quick = released[name].scorer(mode, precision="bfloat16", device=device).mean(rgb[:1], audio)
    assert 1e-6 < abs(quick - exact).max() < 0.03
    assert len(set(quick)) > 0.98 * len(set(exact))


@pytest.mark.parametrize(("name", "mode"), HEADS)
def test_videos_scored_together_match_the_authors(shared, released, cases, name, mode, device):
    recorded = np.load(shared / f"reference/{name.replace('-', '_')}.npz")
    field = {"hlnet": f"{mode}_scores", "hypervd": "scores_float64"}.get(name, "scores")
    scorer = released[name].scorer(mode, device=device)
    for case, scores in zip(cases, scorer.means(list(cases.values())), strict=True):
        assert abs(scores[:, 0] - recorded[f"{case}/{field}"]).max() < 1e-5


def test_padding_and_neighbours_in_a_batch_change_nothing(shared, released, cases):
    recorded = np.load(shared / "reference/hlnet.npz")
    lengths = [1, 5, 33, 200]
    batch = torch.full((len(lengths), 200, 1152), 3.0)
    for row, length in enumerate(lengths):
        batch[row, :length] = torch.from_numpy(np.hstack([x[0] for x in cases[f"t{length}"]]))
    heads = released["hlnet"].offline.module.cpu()(batch, lengths=torch.tensor(lengths))
    for mode, logits in zip(("offline", "online"), heads, strict=True):
        assert logits.requires_grad
        for row, length in enumerate(lengths):
            expected = recorded[f"t{length}/{mode}_logits"][0]
            assert abs(logits[row, :length].detach().numpy() - expected).max() < 5e-4


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.untyped_storage().nbytes() // 4)
        return result


@pytest.mark.parametrize("name", RELEASES)
def test_no_tensor_grows_with_the_square_of_the_length(released, name):
    snippets = 2400
    module = released[name].offline.module.cpu()
    with torch.no_grad(), LargestTensor() as largest:
        module(torch.ones(1, snippets, 1024), torch.ones(1, snippets, 128))
    assert 1024 * snippets <= largest.size <= 1152 * snippets


def test_streaming_gives_the_recorded_online_scores(shared, released, cases, device):
    recorded = np.load(shared / "reference/hlnet.npz")["t33/online_scores"]
    rgb, audio = cases["t33"]
    live = LiveScorer(released["hlnet"], device=device)
    for _ in range(2):
        scores = [live.push(rgb=rgb[:, t], audio=audio[0, t]) for t in range(33)]
        assert abs(scores - recorded).max() < 1e-5
        assert live._past.untyped_storage().nbytes() == 2 * 5 * 32 * 4
        live.reset()


def test_scorers_of_one_detector_keep_their_own_devices(shared, released, cases, device):
    recorded = np.load(shared / "reference/hlnet.npz")["t33/offline_scores"]
    scorers = [released["hlnet"].scorer(device=each) for each in (device, "cpu")]
    for scorer in scorers * 2:
        assert abs(scorer.mean(*cases["t33"]) - recorded).max() < 1e-5


def test_a_bad_snippet_is_refused_and_leaves_the_stream_as_it_was(shared, released, cases):
    rgb, audio = cases["t2"]
    live = LiveScorer(released["hlnet"])
    live.push(rgb=rgb[:, 0], audio=audio[0, 0])
    for snippet, message in [
        ({"rgb": rgb[:, 1]}, "exactly the streams"),
        ({"rgb": rgb[:, 1], "audio": np.zeros(5)}, r"audio: has shape"),
        ({"rgb": rgb[:, 1] * np.nan, "audio": audio[0, 1]}, "finite"),
        ({"rgb": rgb[0, 1], "audio": audio[0, 1]}, "give 2 crops"),
    ]:
        with pytest.raises(InputError, match=message):
            live.push(**snippet)
    recorded = np.load(shared / "reference/hlnet.npz")["t2/online_scores"]
    assert live.push(rgb=rgb[:, 1], audio=audio[0, 1]) == pytest.approx(recorded[1], abs=1e-5)
    with pytest.raises(InputError, match="no online mode"):
        LiveScorer(released["cma"])
