import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from video.clips import flashes, write_clip

from xdeval import InputError
from xdeval.detectors import Detector
from xdeval.video.detect.detector import VideoDetector

pytest_plugins = ["video.fixtures"]

NAME = "=a #1 <b>&.webm"


@pytest.fixture
def detect(cli, planted_option, tmp_path, monkeypatch):
    # seconds  0   4   6 6.7  8    12
    # bright       ##### #####
    monkeypatch.chdir(tmp_path)
    write_clip(NAME, 12, flashes((4, 6), (6.7, 8)), codec="libvpx")
    return lambda *options: cli("detect", NAME, *planted_option, "--mode", "online", *options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [(4, 6), (6.667, 8)]),
        (["--merge-seconds", 1], [(4, 8)]),
        (["--min-seconds", 2], [(4, 6)]),
        (["--off-threshold", 0.001], [(4, 11.333)]),
        (["--threshold", 0.999], []),
    ],
)
def test_planted_events_are_found_and_the_warm_up_is_not(detect, options, expected):
    (video,) = json.loads(detect("--json", *options).out)["videos"]
    assert [(e["start_seconds"], e["end_seconds"]) for e in video["events"]] == expected
    assert min(video["scores"][:4]) > 0.9


def test_each_form_holds_the_same_events(detect):
    outcome = detect(*(f"--out=out/e.{form}" for form in ("json", "csv", "vtt", "npz")))
    assert outcome.out.splitlines()[-1].split()[-4:-1] == ["6.67", "8.00", "0.98"]
    (video,) = json.loads(Path("out/e.json").read_text())["videos"]
    assert video["events"][0]["peak_score"] == pytest.approx(1 / (1 + np.exp(-4)), abs=0.005)
    assert np.load("out/e.npz")[NAME.removesuffix(".webm")].tolist() == video["scores"]
    rows = list(csv.DictReader(Path("out/e.csv").read_text().splitlines()))
    assert [row.pop("video") for row in rows] == [f"'{NAME}"] * 2
    assert [{k: float(v) for k, v in row.items()} for row in rows] == video["events"]
    with av.open("out/e.vtt") as subtitles:
        cues = [(p.pts, p.pts + p.duration) for p in subtitles.demux() if p.size]
    assert cues == [(4000, 6000), (6667, 8000)]
    assert "no event" in detect("--threshold", 2).out


def test_the_page_plays_the_video_and_its_timeline_seeks(detect, chromium, tmp_path):
    detect("--out", "pages/e.html")
    page, errors = chromium.new_page(viewport={"width": 1100, "height": 700}), []
    page.on("pageerror", errors.append)
    page.goto((tmp_path / "pages/e.html").as_uri())
    page.wait_for_function("document.querySelector('video').duration == 12")
    assert page.inner_text("h2") == NAME
    video, timeline = page.locator("video"), page.locator(".timeline")
    assert video.bounding_box()["x"] + video.bounding_box()["width"] <= timeline.bounding_box()["x"]
    timeline.click(position={"x": timeline.bounding_box()["width"] * 0.75, "y": 20})
    assert video.evaluate("v => v.currentTime") == pytest.approx(9, abs=0.05)
    page.locator("tbody tr").nth(1).locator("button").first.click()
    assert video.evaluate("v => v.currentTime") == pytest.approx(6.667)
    page.wait_for_selector(".playhead[transform^='translate(6.66']", state="attached")
    assert page.is_hidden(".unplayable")
    (tmp_path / NAME).unlink()
    page.reload()
    page.wait_for_selector(".unplayable")
    assert not errors


def test_a_bad_file_does_not_stop_the_rest(detect):
    outcome = detect("missing.mp4", "--json")
    record = json.loads(outcome.out)
    assert (outcome.status, len(record["videos"])) == (1, 1)
    assert record["errors"] == ["missing.mp4: is not a file; check the path"]


def test_weights_with_another_checksum_are_refused(detect, cli, tiny, random_weights):
    from video.fixtures import save_tiny_model

    assert detect("--weights", f"tiny={shutil.copytree(tiny, 'copy')}").status == 0
    outcome = detect("--weights", f"tiny={save_tiny_model('other', seed=1)}")
    assert (outcome.status, outcome.out) == (2, "")
    assert "other: has the checksum sha256:" in outcome.err
    outcome = cli("detect", NAME, "--weights", f"rgb={random_weights['rgb'].path}")
    assert outcome.status == 2
    assert "the stream rgb needs sha256:2609088c" in outcome.err


def test_selection_on_test_is_marked_in_the_outputs(detect, planted, monkeypatch):
    monkeypatch.setattr("planted.detector", replace(planted, selected_on_test=True))
    assert "selected on test" in detect("--out", "e.npz", "--out", "e.json").out
    assert json.loads(Path("e.json").read_text())["selected_on_test"]
    assert json.loads(np.load("e.npz")["__xdeval__"].item())["info"]["selected_on_test"]


def test_a_stream_with_no_recipe_is_refused():
    with pytest.raises(InputError, match="takes the stream rgb:2048, which it does not say how"):
        VideoDetector(Detector(streams={"rgb": 2048}, offline=np.zeros_like))
    # The benchmark's C3D features are as wide as ours, and made with other weights.
    with pytest.raises(InputError, match="c3d:4096, which it does not say how"):
        VideoDetector(Detector(streams={"c3d": 4096}, offline=np.zeros_like))
    with pytest.raises(InputError, match=r"trained on .*32 segments"):
        VideoDetector(Detector(streams={"rgb": 1024}, offline=np.zeros_like, stride=None))
    (note,) = VideoDetector(Detector(streams={"rgb": 1024}, offline=np.zeros_like)).notes
    assert "only if it was trained on XD-Violence's official features" in note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", NAME], "unknown ending '.webm'"),
        (["b.mp4", "--out", "e.vtt"], "belongs to one video"),
        (["--out", f"{NAME}/e.csv"], "cannot be written"),
        (["--off-threshold", 0.9], "no higher"),
    ],
)
def test_wrong_options_are_refused(detect, options, message):
    outcome = detect(*options)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
