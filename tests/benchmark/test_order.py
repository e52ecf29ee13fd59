import numpy as np
import pytest
from scipy import ndimage, signal

import xdeval

WRONG_ORDERS = {
    "name": (lambda video: video, 23.51),
    "normal-first": (lambda video: (not video.endswith("_A"), video), 14.85),
    "violent-first-ignoring-case": (lambda video: (video.endswith("_A"), video.lower()), 59.44),
}


@pytest.fixture(scope="module")
def score_sets(real, mirrored, on):
    table = np.loadtxt(mirrored("result/xd/result.csv"), delimiter=",", skiprows=1)
    return [real.off, real.by_id(np.load(on)), real.by_id(table[:, 1])]


@pytest.mark.parametrize("order", WRONG_ORDERS)
def test_a_wrong_order_is_refused_and_named(real, score_sets, order):
    key, unchecked_ap = WRONG_ORDERS[order]
    for scores in reversed(score_sets):
        flat = np.concatenate([scores[video] for video in sorted(scores, key=key)])
        for vector in (flat, np.repeat(flat, 16)):
            with pytest.raises(xdeval.InputError, match=f"`order='{order}'`,"):
                xdeval.evaluate(vector)
        with pytest.raises(xdeval.InputError, match=f"`order='{order}'`,"):
            xdeval.load_benchmark().average_precision(flat)
    assert xdeval.evaluate(flat, order=order).ap == pytest.approx(78.99734656, abs=1e-6)
    assert xdeval.evaluate(flat, check_order=False).ap == pytest.approx(unchecked_ap, abs=0.005)


def test_a_wrong_order_option_is_refused(off):
    with pytest.raises(xdeval.InputError, match="`order='official'`"):
        xdeval.evaluate(off, order="name")


@pytest.mark.parametrize("shuffled", [800, 500])
def test_an_order_with_no_name_is_refused(real, score_sets, shuffled):
    order = [*np.random.default_rng(0).permutation(real.ids[:shuffled]), *real.ids[shuffled:]]
    for scores in score_sets:
        with pytest.raises(xdeval.InputError, match="`list_file=FILE`"):
            xdeval.evaluate(np.concatenate([scores[video] for video in order]))


def right_vectors(real, score_sets):
    random, size = np.random.default_rng(0), 145_649
    truth = np.concatenate([real.labels(video)[8::16] for video in real.ids])
    yield np.zeros(size)
    yield np.arange(size)
    yield np.arange(size) % 97
    yield np.sin(np.arange(size) / 9)
    yield truth
    yield np.concatenate([np.full(len(s), "_label_A" in v) for v, s in real.off.items()])
    for _ in range(10):
        noise = random.normal(size=size)
        yield noise
        yield noise > 3
        yield noise.cumsum()
        yield np.repeat(noise, random.integers(1, 200, size))[:size]
        yield truth + noise * random.choice([0.01, 0.1, 1])
        yield truth + ndimage.gaussian_filter1d(noise, random.choice([1, 5, 50]))
    for scores in score_sets:
        flat = np.concatenate(list(scores.values())).astype(float)
        yield flat.round(1)
        yield flat > 0.5
        yield np.concatenate([s * np.hanning(len(s)) for s in scores.values()])
        for width in (2, 5, 30, 200):
            yield ndimage.gaussian_filter1d(flat, width)
            yield ndimage.gaussian_filter1d(flat, width).round(2)
            yield ndimage.uniform_filter1d(flat, width)
            yield ndimage.median_filter(flat, width)
            yield ndimage.maximum_filter1d(flat, width)
            yield signal.lfilter([1 / width], [1, 1 / width - 1], flat)
            yield np.concatenate([ndimage.gaussian_filter1d(s, width) for s in scores.values()])


def test_a_right_vector_is_never_refused(real, score_sets):
    benchmark, refused = xdeval.load_benchmark(), []
    for number, vector in enumerate(right_vectors(real, score_sets)):
        try:
            benchmark.average_precision(vector)
        except xdeval.InputError as error:
            refused.append((number, str(error)))
    assert refused == []


def test_an_assumed_order_is_stated(off):
    random = np.random.default_rng(0).random(145_649)
    assert "official order is assumed" in xdeval.evaluate(random, resamples=0).notes[0]
    assert xdeval.evaluate(off, resamples=0).notes == ()
