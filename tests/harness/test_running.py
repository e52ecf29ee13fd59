import numpy as np
import pytest
import torch
from features.feature_files import audio_path, rgb_path, save, snippets_of, write_video

from xdeval.benchmark import load_benchmark
from xdeval.detectors import Detector
from xdeval.errors import InputError
from xdeval.harness import run_detector

BRIGHTNESS = Detector(streams={"rgb": 8, "audio": 4}, online=lambda rgb, audio: rgb[..., 0])


@pytest.mark.parametrize(("mode", "file"), [("offline", "off.npy"), ("online", "on.npy")])
def test_real_videos_match_a_third_partys_run(shared, mirrored, mode, file):
    benchmark = load_benchmark()
    parts = np.split(
        np.load(mirrored(f"XDVioDet/{file}")).ravel(), benchmark.first_frames[1:] // 16
    )
    theirs = dict(zip(benchmark.ids, parts[:-1], strict=True))
    ours = run_detector("hlnet", shared / "mirror/annadeng8", mode=mode, partial=True)
    assert len(ours.values) == 2
    assert (ours.info.mode, ours.info.modality) == (mode, "rgb+audio")
    for video, scores in ours.values.items():
        np.testing.assert_allclose(scores, theirs[video], rtol=1e-3)
        assert abs(scores - theirs[video]).max() < 1e-5


@pytest.mark.parametrize("name", ["hlnet", "macil-sd", "cma", "hypervd"])
def test_scores_do_not_depend_on_the_other_videos(shared, tmp_path, name):
    threads = torch.get_num_threads()
    write_video(tmp_path, "a", 70, widths=(1024, 128))
    alone = run_detector(name, tmp_path, benchmark=None).values["a"]
    for video, rows in {"b": 1, "c": 300, "d": 70}.items():
        write_video(tmp_path, video, rows, widths=(1024, 128))
    together = run_detector(name, tmp_path, benchmark=None).values["a"]
    np.testing.assert_allclose(np.log(together), np.log(alone), rtol=1e-4, atol=1e-4)
    assert torch.get_num_threads() == threads


def test_a_fault_among_videos_scored_together_names_its_own(shared, tmp_path):
    for video, rows in {"a": 9, "b": 8, "c": 7}.items():
        write_video(tmp_path, video, rows, widths=(1024, 128))
    for path in tmp_path.rglob("b__[0-9].npy"):
        np.save(path, np.full((8, 1024), 3e38, np.float32))
    with pytest.raises(InputError, match=r"^b: the detector's result"):
        run_detector("hlnet", tmp_path, benchmark=None)


def test_a_stream_one_row_off_still_gives_the_protocols_count(shared, tmp_path):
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


def test_faults_in_headers_stop_a_run_before_any_scoring(shared, tmp_path):
    benchmark = load_benchmark().subset([0, 1, 2])
    for video, rows in snippets_of(benchmark).items():
        write_video(tmp_path, video, rows)
    audio_path(tmp_path, benchmark.ids[2]).unlink()
    never = Detector(streams=BRIGHTNESS.streams, offline=lambda *_: pytest.fail("scored"))
    with pytest.raises(InputError, match=r"has no audio file.*`partial=True`"):
        run_detector(never, tmp_path, benchmark=benchmark)
    scores = run_detector(BRIGHTNESS, tmp_path, benchmark=benchmark, partial=True)
    assert tuple(scores.values) == benchmark.ids[:2]


def test_errors_during_a_run_name_the_file_or_the_video(shared, tmp_path):
    for video in "abc":
        write_video(tmp_path, video, 3, widths=(1024, 128))
    with pytest.raises(InputError, match=r"^a: the detector's result: has shape"):
        run_detector(Detector(streams={"audio": 128}, offline=np.sum), tmp_path, benchmark=None)
    save(rgb_path(tmp_path, "b", 1), np.full((3, 1024), np.inf))
    with pytest.raises(InputError, match=r"b__1\.npy: holds inf"):
        run_detector("hlnet", tmp_path, benchmark=None)


def test_an_offline_run_has_a_length_limit(tmp_path):
    save(tmp_path / "x/day.npy", np.zeros((100_001, 1), "f2"))
    detector = Detector(streams={"x": 1}, offline=np.ravel, online=np.ravel)
    with pytest.raises(InputError, match="day: has 100,001 snippets"):
        run_detector(detector, tmp_path, benchmark=None)
    scores = run_detector(detector, tmp_path, benchmark=None, mode="online")
    assert len(scores.values["day"]) == 100_001
