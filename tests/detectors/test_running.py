import hashlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from features.feature_files import audio_path, rgb_path, save, snippets_of, write_video
from methods import seeded

from xdeval.benchmark import load_benchmark
from xdeval.detectors import Detector, load_detector
from xdeval.detectors.live import LiveScorer
from xdeval.detectors.run import run_detector
from xdeval.errors import InputError
from xdeval.methods import RELEASES

BRIGHTNESS = Detector(streams={"rgb": 8, "audio": 4}, online=lambda rgb, audio: rgb[..., 0])


@pytest.mark.parametrize("name", ["hlnet", "macil-sd", "cma", "hypervd"])
def test_scores_do_not_depend_on_the_other_videos(tmp_path, name):
    threads = torch.get_num_threads()
    write_video(tmp_path, "a", 70, widths=(1024, 128))
    alone = run_detector(seeded.detector(name), tmp_path, benchmark=None).values["a"]
    for video, rows in {"b": 1, "c": 300, "d": 70}.items():
        write_video(tmp_path, video, rows, widths=(1024, 128))
    together = run_detector(seeded.detector(name), tmp_path, benchmark=None).values["a"]
    np.testing.assert_allclose(np.log(together), np.log(alone), rtol=1e-4, atol=1e-4)
    assert torch.get_num_threads() == threads


def test_a_fault_among_videos_scored_together_names_its_own(synthetic, tmp_path):
    for video, rows in {"a": 9, "b": 8, "c": 7}.items():
        write_video(tmp_path, video, rows, widths=(1024, 128))
    for path in tmp_path.rglob("b__[0-9].npy"):
        np.save(path, np.full((8, 1024), 3e38, np.float32))
    with pytest.raises(InputError, match=r"^b: the detector's result"):
        run_detector(seeded.detector("hlnet"), tmp_path, benchmark=None)


def test_a_stream_one_row_off_still_gives_the_protocols_count(synthetic, tmp_path):
    benchmark = load_benchmark().subset([0, 1, 2, 700])
    rows, written = snippets_of(benchmark), {}
    for video, extra in zip(benchmark.ids, (0, -1, 1, 0), strict=True):
        rgb, _ = write_video(tmp_path, video, rows[video], audio_rows=rows[video] + extra)
        written[video] = rgb[..., 0].mean(axis=0)
    written[benchmark.ids[1]][-1] = written[benchmark.ids[1]][-2]
    steps = []
    scores = run_detector(
        BRIGHTNESS, tmp_path, benchmark=benchmark, progress=lambda *step: steps.append(step)
    )
    for video in benchmark.ids:
        np.testing.assert_allclose(scores.values[video], written[video], rtol=1e-6)
    assert steps == [(done, sum(rows.values())) for done in np.cumsum(sorted(rows.values())[::-1])]


def test_faults_in_headers_stop_a_run_before_any_scoring(synthetic, tmp_path):
    benchmark = load_benchmark().subset([0, 1, 2])
    for video, rows in snippets_of(benchmark).items():
        write_video(tmp_path, video, rows)
    audio_path(tmp_path, benchmark.ids[2]).unlink()
    never = Detector(streams=BRIGHTNESS.streams, offline=lambda *_: pytest.fail("scored"))
    with pytest.raises(InputError, match=r"has no audio file.*`partial=True`"):
        run_detector(never, tmp_path, benchmark=benchmark)
    scores = run_detector(BRIGHTNESS, tmp_path, benchmark=benchmark, partial=True)
    assert tuple(scores.values) == benchmark.ids[:2]


def test_errors_during_a_run_name_the_file_or_the_video(synthetic, tmp_path):
    for video in "abc":
        write_video(tmp_path, video, 3, widths=(1024, 128))
    with pytest.raises(InputError, match=r"^a: the detector's result: has shape"):
        run_detector(Detector(streams={"audio": 128}, offline=np.sum), tmp_path, benchmark=None)
    save(rgb_path(tmp_path, "b", 1), np.full((3, 1024), np.inf))
    with pytest.raises(InputError, match=r"b__1\.npy: holds inf"):
        run_detector(seeded.detector("hlnet"), tmp_path, benchmark=None)


def test_an_offline_run_has_a_length_limit(tmp_path):
    save(tmp_path / "x/day.npy", np.zeros((100_001, 1), "f2"))
    detector = Detector(streams={"x": 1}, offline=np.ravel, online=np.ravel)
    with pytest.raises(InputError, match="day: has 100,001 snippets"):
        run_detector(detector, tmp_path, benchmark=None)
    scores = run_detector(detector, tmp_path, benchmark=None, mode="online")
    assert len(scores.values["day"]) == 100_001


@pytest.fixture
def released(synthetic, tmp_path, monkeypatch):
    """Seeded weights, pinned in the place of HL-Net's release."""
    torch.save(seeded.weights(seeded.recorded()["hlnet"]["shapes"]), path := tmp_path / "weights")
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    asset = replace(RELEASES["hlnet"].checkpoint, commit="seeded", sha256=checksum)
    (synthetic.mirror / asset.location).parent.mkdir(parents=True, exist_ok=True)
    (synthetic.mirror / asset.location).write_bytes(path.read_bytes())
    monkeypatch.setitem(RELEASES, "hlnet", replace(RELEASES["hlnet"], checkpoint=asset))


@pytest.mark.parametrize(("factor", "cause"), [(255, "quantised"), (0.02, "normalised")])
def test_a_released_detector_refuses_another_scale(released, tmp_path, factor, cause):
    rgb, audio = write_video(tmp_path, "a", 5, widths=(1024, 128))
    save(audio_path(tmp_path, "a"), 0 * audio)
    assert len(run_detector("hlnet", tmp_path, benchmark=None).values) == 1
    save(audio_path(tmp_path, "a"), factor * audio)
    with pytest.raises(InputError, match=f"^a: its audio has values of about .*{cause}"):
        run_detector("hlnet", tmp_path, benchmark=None)
    with pytest.raises(InputError, match=cause):
        LiveScorer(load_detector(tmp_path / "weights")).push(rgb=rgb[:, 0], audio=factor * audio[0])


def test_a_released_detector_is_not_tested_on_the_official_training_videos(released, tmp_path):
    videos = {"Film.1__#0_label_A": ",", "Own__#1_label_G-0-0": "0,16"}
    for video in videos:
        write_video(tmp_path, video, 2, widths=(1024, 128))
    rows = [f"{video},33,{span}" for video, span in videos.items()]
    (tmp_path / "a.csv").write_text("\n".join(["video,frames,start_frame,end_frame", *rows]))
    with pytest.raises(InputError, match=r"trained on 1 of the test videos \(Film.1"):
        run_detector("hlnet", tmp_path, annotations=tmp_path / "a.csv")
