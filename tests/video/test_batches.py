"""Many videos at once: resuming, workers, reused features and evidence."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from video.cameras import commotion_detector, scene
from video.clips import write_clip

from xdeval.assets import cache_folder
from xdeval.video import AlarmRule, Monitor, VideoDetector, detect_all
from xdeval.video.detect.events import EventTracker
from xdeval.video.extract.extractor import Extractor

EVENTS = {"Fight/0.mp4": [(2, 4)], "Fight/1.mp4": [(0, 2), (4, 6)], "NonFight/0.mp4": []}


def during(*spans):
    return scene(lambda time: any(start <= time < end for start, end in spans))


@pytest.fixture
def detect(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, spans in EVENTS.items():
        Path("clips", name).parent.mkdir(parents=True, exist_ok=True)
        write_clip(f"clips/{name}", 8, during(*spans))
    return lambda *a: cli("detect", "clips", "--detector", "video.cameras:commotion_detector", *a)


@pytest.fixture
def extracted(monkeypatch):
    """The videos whose features are computed. A None among them stands for Ctrl-C at that turn."""
    videos, read = [], Extractor.read

    def counting(extractor, recording, progress):
        if videos[:1] == [None] and len(videos) == 3:
            raise KeyboardInterrupt
        videos.append(recording.path.as_posix())
        return read(extractor, recording, progress)

    monkeypatch.setattr(Extractor, "read", counting)
    return videos


def events(outcome):
    return {
        video["video"].removeprefix("clips/"): [
            (event["start_seconds"], event["end_seconds"]) for event in video["events"]
        ]
        for video in json.loads(outcome.out)["videos"]
    }


def column(name):
    return [row[name] for row in csv.DictReader(Path("e.csv").read_text().splitlines())]


def test_a_stopped_batch_keeps_its_results_and_goes_on(detect, extracted):
    extracted.append(None)
    outcome = detect("--out", "e.csv")
    assert (outcome.status, column("status")) == (130, ["event"] * 3 + ["waiting"])
    extracted.clear()
    write_clip("clips/Fight/0.mp4", 8, during((4, 6)))
    outcome = detect("--out", "e.csv", "--json")
    assert extracted == ["clips/Fight/0.mp4", "clips/NonFight/0.mp4"]
    assert events(outcome) == EVENTS | {"Fight/0.mp4": [(4, 6)]}
    assert column("status") == ["event"] * 3 + ["no event"]
    assert not list((cache_folder() / "unfinished").iterdir())


def test_results_are_on_disk_before_the_next_video_starts(detect, monkeypatch):
    seen, read = [], Extractor.read

    def looking(*arguments):
        seen.append(column("status") if Path("e.csv").exists() else None)
        return read(*arguments)

    monkeypatch.setattr(Extractor, "read", looking)
    detect("--out", "e.csv")
    assert seen[:2] == [None, ["event", "waiting", "waiting"]]


def test_every_form_names_each_video(detect):
    Path("clips/bad.mp4").write_bytes(b"no video")
    outcome = detect("--out", "e.csv", "--out", "e.vtt", "--out", "e.npz")
    assert (outcome.status, column("status")[-2:]) == (1, ["no event", "failed"])
    assert column("kind") == ["commotion"] * 3 + ["", ""]
    assert column("id")[:3] == ["Fight-0-2.0s", "1-0.0s", "1-4.0s"]
    cues = {path.stem: path.read_text().count("commotion") for path in Path("e").iterdir()}
    assert cues == {"Fight-0": 1, "1": 2, "NonFight-0": 0}
    assert set(np.load("e.npz")) == {*cues, "__xdeval__"}


def test_extracted_features_are_reused_and_never_replaced(cli, detect, extracted):
    cli("extract", "clips/Fight", "--streams", "motion", "--out", "kept")
    extracted.clear()
    assert events(detect("--features", "kept", "--json")) == EVENTS
    assert extracted == ["clips/NonFight/0.mp4"]
    outcome = detect("--features", "kept", "--precision", "bfloat16")
    assert (outcome.status, len(extracted)) == (1, 1)
    assert "was made in another way (precision float32 against bfloat16)" in outcome.err


def test_workers_and_a_cluster_find_the_same_events(detect):
    from distributed import LocalCluster

    assert events(detect("--workers", 2, "--json")) == EVENTS
    options = {"processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as cluster:
        outcome = detect("--cluster", cluster.scheduler_address, "--features", "shared", "--json")
    assert events(outcome) == EVENTS


def busy_frames(path):
    with av.open(path) as clip:
        return [frame.to_ndarray(format="gray").std() > 40 for frame in clip.decode()]


def test_evidence_starts_before_the_event_and_is_bounded(tmp_path):
    detector, folder = VideoDetector(commotion_detector()), tmp_path / "evidence"
    clip = write_clip(tmp_path / "a.mp4", 30, during((6, 8), (10, 30)), fps=12)
    detect_all(detector, clip, evidence=folder)
    assert np.asarray(Image.open(folder / "a-6.0s.event.jpg")).std() > 50
    # Twelve frames a second, from 4 s before each event, for 16 s at most.
    assert busy_frames(folder / "a-6.0s.event.mp4") == [False] * 48 + [True] * 24
    assert busy_frames(folder / "a-10.0s.event.mp4") == [True] * 24 + [False] * 24 + [True] * 144
    (folder / "own.mp4").write_bytes(bytes(2_000_000))
    short = write_clip(tmp_path / "b.mp4", 3, during((0, 2)), fps=12)
    detect_all(detector, short, evidence=folder, evidence_megabytes=0.001)
    assert {p.name for p in folder.iterdir()} == {"own.mp4", "b-0.0s.event.jpg", "b-0.0s.event.mp4"}


@pytest.mark.parametrize("first", [0, 1, 3, 5])
@pytest.mark.parametrize("snippets_before", [0, 3])
def test_the_picture_shows_the_event_in_any_part_of_a_snippet(tmp_path, snippets_before, first):
    """The event fills three of the snippet's eight frames."""
    start = 8 * snippets_before + first
    picture = during(((start - 0.5) / 12, (start + 2.5) / 12))
    clip = write_clip(tmp_path / "a.mp4", 4, picture, fps=12)
    detect_all(VideoDetector(commotion_detector()), clip, evidence=tmp_path)
    (saved,) = tmp_path.glob("*.jpg")
    assert np.asarray(Image.open(saved)).std() > 50


def test_a_monitor_gives_times_in_utc_and_no_evidence_of_what_was_too_short(tmp_path):
    monitor = Monitor(
        VideoDetector(commotion_detector()),
        AlarmRule(min_seconds=3),
        camera="door",
        started_at=datetime(2030, 1, 1, tzinfo=UTC),
        evidence=tmp_path,
    )
    picture = during((0, 2), (6, 10))
    notices = [n for t in range(144) for n in monitor.push_frame(picture(t / 12), seconds=t / 12)]
    start, end = (notice for notice in notices if notice["type"] != "score")
    assert start["id"] == end["id"] == "door-20300101T000006.000Z"
    assert (end["start_utc"], end["end_utc"]) == (
        "2030-01-01T00:00:06.000+00:00",
        "2030-01-01T00:00:10.000+00:00",
    )
    assert set(map(str, tmp_path.iterdir())) == {start["picture"], end["clip"]}
    assert busy_frames(end["clip"]) == [False] * 48 + [True] * 48


@pytest.mark.parametrize(("still_score", "starts"), [(0.9, [2]), (0.1, [0.667])])
def test_only_a_high_score_on_a_still_picture_is_waited_out(still_score, starts):
    tracker = EventTracker(AlarmRule(), str, history=2, ignored=["blank"])
    changes = tracker.push(0, still_score, {}, warm_up=False, still="blank")
    for at in range(1, 6):
        changes += tracker.push(at, 0.9, {"a": at == 3, "b": 0.6}, warm_up=False, still=None)
    assert [event.start_seconds for _, event in changes] == starts
    assert tracker.close()[0][1].kind == "b"
