import numpy as np
import pytest
import torch
from methods import seeded

from xdeval.detectors import RELEASES, Detector, load_detector, torch_detector
from xdeval.detectors.live import LiveScorer
from xdeval.errors import InputError


def function_detector(function):
    return Detector(streams={"x": 2}, offline=function)


@pytest.mark.parametrize("window", [1, 4, 50])
def test_a_window_sees_only_its_own_rows(window):
    def total(x):
        x *= 2  # Writing to the input must not reach later windows.
        return np.full(x.shape[1], x.sum())

    rows = np.arange(40, dtype="f4").reshape(2, 10, 2)
    expected = np.convolve(2 * rows.sum(axis=(0, 2)), np.ones(window))[:10]
    scores = function_detector(total).scorer(window=window).mean(rows)
    np.testing.assert_array_equal(scores, expected)


@pytest.mark.parametrize("name", RELEASES)
def test_stacked_windows_equal_one_call_each(monkeypatch, name):
    monkeypatch.setattr("xdeval.detectors.interface.WINDOW_BATCH_ROWS", 100)
    rgb, audio = seeded.inputs(name, 33)
    offline = seeded.detector(name).scorer("offline")
    spans = [slice(max(0, end - 6), end) for end in range(1, 34)]
    expected = [offline.mean(rgb[:, span], audio[:, span])[-1] for span in spans]
    assert abs(seeded.detector(name).scorer(window=6).mean(rgb, audio) - expected).max() < 1e-5


@pytest.mark.parametrize(
    ("result", "message"),
    [(np.ones(4), r"shape \(4,\)"), ([0, np.nan, 1], "finite"), (None, "not real numbers")],
)
def test_unusable_results_are_refused(result, message):
    with pytest.raises(InputError, match=message):
        function_detector(lambda x: result).scorer()(np.ones((1, 3, 2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "online"}, "add `window="),
        ({"mode": "live"}, "unknown mode"),
        ({"mode": "offline", "window": 3}, "leave out `mode="),
        ({"window": 0}, "at least 1"),
        ({"precision": "bfloat16"}, "plain function"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        function_detector(np.sum).scorer(**options)


def test_a_module_runs_in_evaluation_mode():
    module = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Linear(2, 1))
    rows = np.random.default_rng(0).random((3, 5, 2), np.float32)
    weight, bias = (parameter.detach().numpy() for parameter in module.parameters())
    expected = (1 / (1 + np.exp(-(rows @ weight[0] + bias)))).mean(axis=0)
    detector = torch_detector(module, streams={"x": 2}, causal=True)
    np.testing.assert_allclose(detector.scorer("online").mean(rows), expected, rtol=1e-5)
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        detector.scorer(device="cuda:99")
    with pytest.raises(InputError, match=r"returned \(3, 5, 2\)"):
        torch_detector(torch.nn.Identity(), streams={"x": 2}).scorer()(rows)


def test_an_hlnet_trained_on_other_streams(tmp_path):
    saved = seeded.weights(seeded.recorded()["hlnet"]["shapes"])
    saved["conv1d1.weight"] = saved["conv1d1.weight"][:, :1024]
    torch.save({f"module.{key}": value for key, value in saved.items()}, tmp_path / "rgb.pt")
    with pytest.raises(InputError, match="`streams="):
        load_detector(tmp_path / "rgb.pt")
    rgb, audio = seeded.inputs("hlnet", 33)
    scores = load_detector(tmp_path / "rgb.pt", streams={"rgb": 1024}).scorer().mean(rgb)
    np.testing.assert_allclose(
        scores, seeded.detector("hlnet").scorer().mean(rgb, 0 * audio), atol=1e-5
    )


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Trap()}, tmp_path / "trap.pt")
    with pytest.raises(InputError, match=r"trap\.pt: .* never runs a pickle"):
        load_detector(tmp_path / "trap.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hl-net", "give one of hlnet"),
        ("no.such:thing", "cannot import"),
        ("os:getcwd", "a str"),
        ("svm", "no released weights"),
    ],
)
def test_sources_that_are_no_detector(source, message):
    with pytest.raises(InputError, match=message):
        load_detector(source)


@pytest.mark.parametrize(
    ("fields", "window", "kept"),
    [
        ({"online": lambda x: x[..., 0].cumsum(axis=1)}, None, 9),
        ({"online": lambda x: np.diff(x[..., 0], prepend=0), "history": 1}, None, 1),
        ({"online": lambda x: x[..., 0], "history": 0}, None, 0),
        ({"offline": lambda x: x[..., 0] - x.mean()}, 3, 2),
    ],
)
def test_any_causal_detector_streams(fields, window, kept):
    detector = Detector(streams={"x": 2}, **fields)
    rows = np.random.default_rng(0).random((3, 9, 2), np.float32)
    live = LiveScorer(detector, window=window)
    found = [live.push(x=rows[:, at]) for at in range(9)]
    assert found == pytest.approx(detector.scorer(window=window).mean(rows))
    assert live._past[0].shape[1] == kept


@pytest.mark.parametrize("window", [None, 2])
def test_each_class_has_its_scores(window):
    detector = Detector(streams={"x": 2}, classes=("a", "b"), online=lambda x: (x.sum(axis=2), x))
    rows = np.arange(16, dtype="f4").reshape(2, 4, 2)
    scores, by_class = detector.scorer(window=window).mean_by_class(rows)
    assert (scores.tolist(), by_class.tolist()) == ([9, 13, 17, 21], rows.mean(axis=0).tolist())
    live = LiveScorer(detector, window=window)
    assert (live.push(x=[1, 2]), live.class_scores) == (3, {"a": 1, "b": 2})


class Returning(torch.nn.Linear):
    def __init__(self, form, outputs=1):
        super().__init__(2, outputs)
        self.form = form

    def forward(self, x):
        return self.form(super().forward(x))


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (lambda y: y.sigmoid(), {}),
        (lambda y: (1 / (1 + (-y).exp()))[..., 0], {}),
        (lambda y: torch.cat([0 * y, y], 2).softmax(2)[..., 1], {}),
        (lambda y: (y.mean(), y.expand(-1, -1, 3), y), {}),
        (lambda y: {"other": -y, "logits": y}, {}),
        (lambda y: {"frame": y.sigmoid(), "loss": 3}, {}),
        (lambda y: [-y, y], {"output": -1}),
        (lambda y: {"a": y, "b": -y}, {"output": "a"}),
    ],
)
def test_any_form_of_output_gives_the_same_scores(form, options):
    module, rows = Returning(form), torch.rand(1, 5, 2)
    with torch.no_grad():  # Its logits then lie between 0 and 1, as probabilities do.
        module.weight.fill_(0.2), module.bias.fill_(0.5)
    scores = torch_detector(module, streams={"x": 2}, **options).scorer().mean(rows.numpy())
    assert scores == pytest.approx((0.2 * rows[0].sum(dim=1) + 0.5).sigmoid().numpy())


def test_an_unclear_output_is_refused():
    rows = np.ones((1, 5, 2), np.float32)
    with pytest.raises(InputError, match=r"several tensors .*\(0, 1\)"):
        torch_detector(Returning(lambda y: (y, y)), streams={"x": 2}).scorer()(rows)
    with pytest.raises(InputError, match="for classes, name them"):
        torch_detector(Returning(lambda y: y, 3), streams={"x": 2}).scorer()(rows)


@pytest.mark.parametrize("squashed", [False, True])
@pytest.mark.parametrize("first", ["normal", "riot"])
def test_a_modules_classes(first, squashed):
    squash = (lambda y: y.softmax(dim=2)) if first == "normal" else torch.sigmoid
    module, rows = Returning(squash if squashed else lambda y: y, 3), torch.rand(1, 5, 2)
    each = squash(torch.nn.Linear.forward(module, rows))[0].detach().numpy()
    detector = torch_detector(module, streams={"x": 2}, classes=[first, "B1", "G"])
    overall, by_class = detector.scorer().mean_by_class(rows.numpy())
    expected = (1 - each[:, 0], each[:, 1:]) if first == "normal" else (each.max(axis=1), each)
    assert overall == pytest.approx(expected[0], abs=1e-6)
    assert by_class == pytest.approx(expected[1], abs=1e-6)
