import numpy as np
import pytest
from features.feature_files import write_audible_events, write_video
from methods import seeded
from scipy.signal import fftconvolve

from xdeval.benchmark import load_benchmark
from xdeval.detectors import Detector
from xdeval.detectors.audit import audit_detector
from xdeval.errors import InputError


@pytest.fixture
def features(tmp_path):
    for video, rows in {"a": 70, "b": 40}.items():
        write_video(tmp_path, video, rows, widths=(1024, 128))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "options", "causal"),
    [
        ("hlnet", {"mode": "online"}, True),
        ("hypervd", {"window": 2}, True),
        ("hlnet", {"mode": "offline"}, False),
        ("cma", {}, False),
        ("macil-sd", {}, False),
        ("hypervd", {}, False),
    ],
)
def test_our_networks(features, name, options, causal):
    audit = audit_detector(seeded.detector(name), features, benchmark=None, **options)
    assert audit.causality.causal == causal
    assert causal or audit.causality.lookahead_snippets > 30
    assert audit.passed
    assert audit.reliance is None


def test_a_one_snippet_leak_in_the_audio_of_hlnet_is_caught(features):
    honest = seeded.detector("hlnet").scorer("online")

    def leaky(rgb, audio):
        return honest(rgb, np.concatenate([audio[:, 1:], audio[:, -1:]], axis=1))

    detector = Detector(streams={"rgb": 1024, "audio": 128}, online=leaky)
    audit = audit_detector(detector, features, benchmark=None)
    assert audit.causality.lookahead_snippets == 1
    assert not audit.passed


def ahead(values, snippets):
    return np.append(values, np.zeros(snippets))[snippets:]


@pytest.mark.parametrize(
    ("function", "lookahead"),
    [
        (lambda x: x.cumsum(), 0),
        (lambda x: fftconvolve(x - 0.5, np.ones(9))[: len(x)], 0),
        (lambda x: x + 1e-3 * ahead(x, 1), 1),
        (lambda x: 1e-12 * (x + ahead(x, 7)), 7),
        (lambda x: x - x.mean(), 59),
        (lambda x: x / len(x), 59),
    ],
)
def test_the_lookahead_of_known_functions(tmp_path, function, lookahead):
    write_video(tmp_path, "a", 60)
    detector = Detector(streams={"audio": 4}, online=lambda audio: function(audio[0, :, 0]))
    causality = audit_detector(detector, tmp_path, benchmark=None).causality
    assert (causality.lookahead_snippets, causality.tested_snippets) == (lookahead, 59)


def test_a_random_detector_is_not_accused_of_a_leak(tmp_path):
    write_video(tmp_path, "a", 9)
    random = np.random.default_rng(0)
    detector = Detector(streams={"audio": 4}, online=lambda audio: random.random(audio.shape[1]))
    with pytest.raises(InputError, match="differently twice"):
        audit_detector(detector, tmp_path, benchmark=None)


def test_reliance_finds_the_stream_that_carries_the_events(synthetic, tmp_path):
    benchmark = load_benchmark().subset(range(0, 800, 10))
    write_audible_events(tmp_path, benchmark)
    streams = {"rgb": 8, "audio": 4}
    listener = Detector(streams=streams, online=lambda rgb, audio: audio[..., 0])
    reliance = audit_detector(listener, tmp_path, benchmark=benchmark).reliance
    rgb, audio, crop = reliance.differences
    assert reliance.systems[0].ap > 95
    assert (rgb.name, rgb.ap_difference) == ("rgb from another video", 0)
    assert (crop.name, crop.ap_difference) == ("first crop only", 0)
    assert (audio.name, audio.verdict) == ("audio from another video", "worse")
    assert audio.interval[1] < -30

    # Each crop adds its own noise, which the mean over crops reduces.
    noisy = Detector(streams=streams, online=lambda rgb, audio: audio[..., 0] + 4 * rgb[..., 0])
    assert (
        audit_detector(noisy, tmp_path, benchmark=benchmark).reliance.differences[2].verdict
        == "worse"
    )
