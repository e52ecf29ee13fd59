import dataclasses

import numpy as np
import oracle
import pytest

import xdeval
from xdeval import Seeds
from xdeval.align import Options
from xdeval.evaluation.measuring import Resampling
from xdeval.evaluation.mistakes import find_mistakes
from xdeval.evaluation.systems import System


def noisy(real, seed, scale):
    random = np.random.default_rng(seed)
    return {v: s + scale * random.normal(size=len(s)) for v, s in real.off.items()}


def test_a_real_resample_equals_scikit_learn_on_repeated_videos(real):
    timeline = System.load(real.off, Options()).runs[0]
    resampling = Resampling(timeline.benchmark, 100)
    times = dict(zip(real.ids, resampling.weights[7][resampling.group_of_video], strict=True))
    by_source = {(video.partition("__#")[0], count) for video, count in times.items()}
    assert len(by_source) == 447
    drawn = [video for video in real.ids for _ in range(times[video])]
    scores = np.concatenate([np.repeat(real.off[video], 16) for video in drawn])
    expected = oracle.metrics(scores, np.concatenate([real.labels(video) for video in drawn]))
    found = {metric: draws[7] for metric, draws in resampling.draws(timeline).items()}
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_system_against_itself(off, on):
    for pair in ([off, off], [Seeds(off, on), Seeds(on, off)]):
        (difference,) = xdeval.compare(pair).differences
        assert (difference.ap_difference, difference.interval, difference.p_value) == (0, (0, 0), 1)
        assert difference.verdict == "not significant"


def test_several_comparisons_are_corrected(off, on):
    (alone,) = xdeval.compare([off, on]).differences
    together = xdeval.compare([off, on, off, off]).differences
    assert (alone.verdict, alone.p_value) == ("worse", pytest.approx(2 / 1001))
    assert together[0].p_value == pytest.approx(3 * alone.p_value)


def test_a_win_from_ties_is_no_win(real):
    weak = noisy(real, 0, 2.0)
    constant = {video: np.zeros(len(scores)) for video, scores in weak.items()}
    (difference,) = xdeval.compare({"weak": weak, "constant": constant}).differences
    assert difference.ap_difference > 20
    assert difference.p_value < 0.05
    assert difference.verdict == "ties only"


def test_seeds_widen_the_interval(real):
    runs = [noisy(real, seed, scale) for seed, scale in enumerate([0.0, 0.15, 0.3])]
    each = [xdeval.evaluate(run) for run in runs]
    group = xdeval.evaluate(Seeds(*runs))
    assert group.ap == pytest.approx(np.mean([run.ap for run in each]))
    assert group.ap_spread == pytest.approx(np.std([run.ap for run in each], ddof=1))
    assert np.ptp(group.ap_interval) > 2 * max(np.ptp(run.ap_interval) for run in each)


def test_partial_systems_meet_on_their_common_videos(real):
    first, second = (dict(list(real.off.items())[part]) for part in (slice(600), slice(400, 800)))
    result = xdeval.compare({"a": first, "b": second}, partial=True, resamples=0)
    expected = real.metrics({video: first[video] for video in real.ids[400:600]})["ap"]
    assert [system.ap for system in result.systems] == pytest.approx([expected] * 2)
    assert "subset:200/800" in result.systems[0].signature


def test_results_are_frozen_and_repeatable(off):
    result = xdeval.evaluate(off)
    assert result == xdeval.evaluate(off)
    assert result.ap_interval != xdeval.evaluate(off, seed=1).ap_interval
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.ap = 100
    with pytest.raises(TypeError, match="protocl"):
        xdeval.evaluate(off, protocl="lavad")


def test_mistakes_by_hand(tmp_path):
    # Ranked: normal, then four violent, then eight normal, then the missed violent snippet.
    labels = tmp_path / "labels.csv"
    labels.write_text("video,frames,start_frame,end_frame\na,80,0,80\nb,144,,\n")
    scores = {"a": [8, 8, 0, 8, 8], "b": [1, 9, 1, 1, 1, 1, 1, 1, 1]}
    timeline = System.load(scores, Options(annotations=labels)).runs[0]
    mistakes = find_mistakes(timeline)
    assert [dataclasses.astuple(miss) for miss in mistakes.misses] == [
        pytest.approx((0, 32, 48, 20 * 9 / 14))
    ]
    assert [dataclasses.astuple(alarm) for alarm in mistakes.false_alarms] == [
        pytest.approx((1, 16, 32, 80 / 5))
    ]
