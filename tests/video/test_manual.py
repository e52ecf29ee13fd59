"""The manual's examples: extract, train from a manifest, detect and stream, with tiny networks."""

import json
import re
import shlex
from pathlib import Path

from video.clips import Track, flashes, write_clip

pytest_plugins = ["video.fixtures"]

MANUAL = Path(__file__).resolve().parents[2] / "docs/video.md"


def test_every_example_runs(cli, shared, pinned, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    write_clip("videos/street.mp4", 2.1, flashes((1, 2)), sound=Track(2.1))
    write_clip("videos/calm.mp4", 1.5)
    Path("labels.csv").write_text("video,label\nstreet.mp4,1\ncalm.mp4,0\n")
    text = MANUAL.read_text().replace("google/siglip2-base-patch16-224", str(tiny))
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)
    assert {language for language, _ in blocks} == {"sh", "python"}
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for _, *arguments in map(shlex.split, code.splitlines()) if language == "sh" else ():
            outcome = cli(*arguments)
            assert outcome.status == 0, outcome


def test_a_trained_run_finds_a_planted_event_in_a_new_video(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("videos").mkdir()
    for n in range(8):
        write_clip(f"videos/{n}.mp4", 8, flashes((n / 2, n / 2 + 3 * (n % 2))), fps=6)
    Path("labels.csv").write_text("video,label\n" + "".join(f"{n},{n % 2}\n" for n in range(8)))
    cli("extract", "videos", "--out", "features", "--streams", f"hf:{tiny}", "--crops", 1)
    training = "--features features --manifest labels.csv --modalities tiny --out run --epochs 120"
    settings = "--learning-rate 3e-3 --set decay_after=120 --set dropout=0 --precision float32"
    assert (
        cli("train", "hlnet", "--recipe", "release", *training.split(), *settings.split()).status
        == 0
    )
    source = write_clip("new.mp4", 16, flashes((8, 12))), "--detector", "run", "--threshold", 0.9
    (found,) = json.loads(cli("detect", *source, "--mode", "online", "--json").out)["videos"]
    (event,) = found["events"]
    # The head looks back over four snippets, so it may lag by that much.
    assert 8 <= event["start_seconds"] < 10.7
    assert 12 <= event["end_seconds"] < 14.7
    start, end = map(json.loads, cli("stream", *source).out.splitlines())
    assert (start["start_seconds"], end["end_seconds"]) == tuple(event.values())[:2]
