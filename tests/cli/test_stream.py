import itertools
import json

import numpy as np
import pytest
from video.clips import cut_short, flashes, write_clip

from xdeval.cli import video as commands
from xdeval.video.detect.monitor import Watcher

pytest_plugins = ["video.fixtures"]


def lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_a_file_gives_the_scores_and_events_of_detect(cli, planted_option, tmp_path):
    clip = write_clip(tmp_path / "a #1.mp4", 12, flashes((4, 6), (7, 8), (10, 12)), fps=25)
    options = clip, *planted_option, "--merge-seconds", 1
    (video,) = json.loads(cli("detect", *options, "--mode", "online", "--json").out)["videos"]
    notices = lines(cli("stream", *options, "--scores"))
    scores = [notice["score"] for notice in notices if notice["type"] == "score"]
    np.testing.assert_allclose(scores, video["scores"], atol=1e-5)
    notices = lines(cli("stream", *options))
    assert [notice["type"] for notice in notices] == ["start", "end"] * 2
    for notice, event in zip(notices[1::2], video["events"], strict=True):
        assert all(notice[key] == event[key] for key in ("start_seconds", "end_seconds"))


def test_a_lost_camera_is_reported_without_its_password(cli, planted_option, camera, tmp_path):
    clip = write_clip(tmp_path / "a.ts", 8, flashes((4, 6))).read_bytes()
    outcome = cli("stream", camera(lambda send, _: send(clip)), *planted_option, "--reconnects", 0)
    kinds = [notice["type"] for notice in lines(outcome)]
    assert (outcome.status, kinds) == (2, ["connected", "start", "end", "disconnected"])
    mistyped = cli("stream", "admin:hunter2@camera/live", *planted_option)
    assert "no file or device" in mistyped.err
    assert "hunter2" not in outcome.out + outcome.err + mistyped.err


@pytest.mark.parametrize(("owner", "name"), [(Watcher, "push"), (commands, "_show")])
def test_ctrl_c_ends_the_open_event(cli, planted_option, tmp_path, monkeypatch, owner, name):
    count, original = itertools.count(), getattr(owner, name)

    def interrupted(*arguments):
        if next(count) == 9:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)
    clip = write_clip(tmp_path / "a.mp4", 9, flashes((4, 9)))
    outcome = cli("stream", clip, *planted_option, "--scores")
    assert lines(outcome)[-1].items() >= {"end_seconds": 6, "reason": "stopped"}.items()
    assert outcome.status == 130


def test_a_damaged_file_sets_the_exit_status(cli, planted_option, tmp_path):
    outcome = cli("stream", cut_short(tmp_path / "a.mp4"), *planted_option)
    assert (outcome.status, lines(outcome)[-1]["type"]) == (1, "damaged")
