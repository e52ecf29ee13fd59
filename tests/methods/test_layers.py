import pytest
import torch

from xdeval import Task
from xdeval.methods import hlnet
from xdeval.methods.causal_mil import trailing_mean
from xdeval.methods.graphs import decay_graph, softmax_graph
from xdeval.methods.layers import ThreeTaps, taps_side_by_side


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("snippets", [1, 2, 17, 300])
@pytest.mark.parametrize("scale", [0.01, 1, 2.7, 500])
def test_the_decay_filter_equals_its_matrix(snippets, scale):
    values = torch.randn(2, snippets, 3)
    places = torch.arange(snippets).double()
    matrix = torch.exp(-(places[:, None] - places).abs() / scale)
    result = decay_graph(scale, torch.ones(2, snippets, 1))(values)
    torch.testing.assert_close(result.double(), matrix @ values.double(), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("snippets", [1, 256, 257, 700])
def test_the_tiled_softmax_equals_its_matrix(snippets):
    values, half = torch.randn(2, snippets, 3), torch.rand(2, snippets, snippets) / 2
    matrix = half + half.mT
    graph = softmax_graph(lambda i, j: matrix[:, i, j].clone(), torch.ones(2, snippets, 1))
    torch.testing.assert_close(graph(values), matrix.softmax(dim=2) @ values)


@pytest.mark.parametrize("branches", [hlnet.BRANCHES, ["localized"], ["score", "holistic"]])
def test_every_parameter_of_any_hlnet_gets_a_gradient(branches):
    network = hlnet.HLNet(Task({"x": 12}), branches=branches, localized_scale=1)
    heads = network(torch.rand(3, 20, 8), torch.rand(3, 20, 4), lengths=torch.tensor([20, 1, 7]))
    sum(head.sum() for head in heads).backward()
    assert set(network.branches) == set(branches)
    assert all(0 < parameter.grad.norm() < torch.inf for parameter in network.parameters())


def test_the_online_head_builds_no_graph(monkeypatch):
    for graph in ("softmax_graph", "decay_graph"):
        monkeypatch.delattr(hlnet, graph)
    assert hlnet.HLNet(Task({"x": 4})).online_logits(torch.rand(1, 9, 4)).shape == (1, 9)


@pytest.mark.parametrize("snippets", [1, 3, 9, 32])
@pytest.mark.parametrize("dilation", [1, 4])
@pytest.mark.parametrize("winograd_from", [0, 1000])
def test_three_taps_equal_a_convolution(snippets, dilation, winograd_from, monkeypatch):
    monkeypatch.setattr("xdeval.accel.taps._MIN_WINOGRAD_ROWS", winograd_from)
    plain, ours = torch.nn.Conv1d(5, 7, 3, 1, dilation, dilation), ThreeTaps(5, 7, dilation)
    ours.load_state_dict({key: taps_side_by_side(t) for key, t in plain.state_dict().items()})
    rows = torch.randn(2, snippets, 5, requires_grad=True)
    results = [ours(rows), plain(rows.mT).mT]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(r.sin().sum(), rows) for r in results))


@pytest.mark.parametrize("training", [False, True])
def test_a_trailing_mean_has_no_warm_up(training):
    rows = torch.tensor([[[3.0], [6], [0], [9]]], requires_grad=training)
    assert trailing_mean(rows, 3).flatten().tolist() == [3, 4.5, 3, 5]
