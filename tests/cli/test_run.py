import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from features.feature_files import write_audible_events, write_video
from sklearn.metrics import auc, precision_recall_curve

from xdeval.benchmark import load_benchmark

MODULE = """
from xdeval.detectors import Detector

def loud():
    print("a detector's own output")
    return Detector(streams={"audio": 4}, offline=lambda audio: audio[0, :, 0] + 2 * audio[0, :, 1])
"""
WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from xdeval import Detector, LiveScorer, check_features, run_detector, torch_detector
from xdeval.cli import main
main()
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "listener.py").write_text(MODULE)
    return tmp_path


def test_features_in_and_average_precision_out(cli, shared, own):
    benchmark = load_benchmark()
    write_audible_events(own / "f", benchmark)
    outcome = cli("run", "listener:loud", "--features", "f", "--out", "s.npz", "--json")
    audio = [np.load(f"f/vggish-features/test/{video}__vggish.npy") for video in benchmark.ids]
    scores = np.concatenate([rows[:, 0] + 2 * rows[:, 1] for rows in audio])
    precision, recall, _ = precision_recall_curve(benchmark.frame_labels(), scores.repeat(16))
    result = json.loads(outcome.out)
    assert result["ap"] == pytest.approx(100 * auc(recall, precision))
    assert (result["modality"], result["mode"]) == ("audio", "offline")
    assert json.loads(cli("eval", "s.npz", "--json").out) == result | {"name": "s"}


def test_a_window_on_a_subset_is_marked_as_both(cli, shared, own):
    write_audible_events(own / "f", load_benchmark().subset([0, 1, 700]))
    outcome = cli("run", "listener:loud", "--features", "f", "--window", 4, "--partial")
    assert "listener:loud over 4 snippets, audio, online" in outcome.out
    assert "SUBSET" in outcome.out


def test_segments_must_be_asked_for(cli, shared, own):
    for video in load_benchmark("ucf-crime").ids:
        write_video(own / "f", video, 32, crops=1)
    command = ("run", "listener:loud", "--features", "f", "--benchmark", "ucf-crime")
    assert "give --segments" in cli(*command).err
    assert "32 segments a video" in cli(*command, "--segments").out


def test_real_features_give_the_authors_scores(cli, shared, tmp_path):
    out, features = tmp_path / "s.npz", shared / "mirror/annadeng8"
    outcome = cli("run", "cma", "--features", features, "--split", "all", "--out", out, "--json")
    assert json.loads(outcome.out) == {"out": str(out), "videos": 2}
    recorded, saved = np.load(shared / "reference/cma.npz"), np.load(out)
    for video in set(saved) - {"__xdeval__"}:
        np.testing.assert_allclose(saved[video], recorded[f"{video}/scores"], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "all"], "add --out"),
        (["--out", "s.csv"], "saved as .npz"),
        (["--out", "listener.py/s.npz"], "cannot be written"),
        (["--mode", "online"], "add --window"),
        (["--stride", 0], "at least 1 frame"),
        (["--stride", 8, "--segments"], "keep one"),
        (["--streams", "rgb"], "declares its streams"),
        (["--resamples", 3], "--resamples"),
        ([], "give --split all"),
    ],
)
def test_mistakes_get_a_remedy(cli, shared, own, options, message):
    write_video(own / "f", "mine", 5)
    outcome = cli("run", "listener:loud", "--features", "f", *options)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_function_and_the_check_need_no_pytorch(own):
    def xdeval(*arguments):
        command = [sys.executable, "-c", WITHOUT_TORCH, *arguments, "--split", "all"]
        return subprocess.run(command, capture_output=True, text=True)

    write_video(own / "f", "mine", 5)
    assert xdeval("run", "listener:loud", "--features", "f", "--out", "s.npz").returncode == 0
    assert np.load("s.npz")["mine"].shape == (5,)
    assert xdeval("data", "check", "f", "--streams", "rgb:8").returncode == 0
    assert '".[torch]"' in xdeval("run", "hlnet", "--features", "f", "--out", "s.npz").stderr


def test_the_progress_bar_is_only_for_a_terminal(cli, own, monkeypatch):
    write_video(own / "f", "mine", 5)
    command = ("run", "listener:loud", "--features", "f", "--split", "all", "--out", "s.npz")
    assert "Scoring" not in cli(*command).err
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        cli(*command)
        stderr.flush()
        drawn = os.read(screen, 2**16).decode()
    os.close(screen)
    assert all(part in drawn for part in ("Scoring", "100%", "0:00:00"))
