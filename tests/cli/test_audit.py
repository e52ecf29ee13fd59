import json
import sys

from features.feature_files import write_audible_events

from xdeval.benchmark import load_benchmark

MODULE = """
import numpy as np
from xdeval.detectors import Detector

def peeks():
    return Detector(
        streams={"audio": 4}, online=lambda audio: np.append(audio[0, 1:, 0], 0)
    )
"""


def test_a_leak_fails_and_reliance_is_still_reported(cli, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "peeker.py").write_text(MODULE)
    write_audible_events(tmp_path / "f", load_benchmark().subset(range(0, 800, 40)))
    outcome = cli("audit", "peeker:peeks", "--features", "f", "--partial")
    assert outcome.status == 1
    assert outcome.out.startswith("LEAK: peeker:peeks, online, looks 1 snippet ahead")
    assert "audio from another video" in outcome.out
    assert "first crop only" not in outcome.out


def test_hlnet_is_causal_online_only(cli, shared):
    command = ("audit", "hlnet", "--features", shared / "mirror/annadeng8", "--partial")
    online, offline = cli(*command, "--mode", "online", "--json"), cli(*command)
    assert (online.status, offline.status) == (0, 0)
    assert json.loads(online.out)["causality"]["causal"] is True
    assert offline.out.startswith("Not causal: hlnet, offline, looks at least 222 snippets ahead")
