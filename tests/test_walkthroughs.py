"""Follow the two walk-throughs, and check that each output that they show is printed."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from video.clips import write_clip

pytest_plugins = ["video.fixtures"]

DOCS = Path(__file__).resolve().parents[1] / "docs"


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    def run(page):
        printed, checked = "", 0
        text = (DOCS / page).read_text(encoding="utf-8")
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
            if language == "toml":
                Path("paper.toml").write_text(code)
            elif language == "sh":
                outcomes = [cli(*shlex.split(line)[1:]) for line in code.splitlines()]
                assert [each for each in outcomes if each.status] == []
                printed = "".join(each.out for each in outcomes)
            elif printed:
                assert code.strip() in printed
                checked += 1
        assert checked >= 2
        return printed

    monkeypatch.chdir(tmp_path)
    return run


def test_from_a_score_file_to_a_paper(follow, off):
    shutil.copy(off, "scores.npy")
    follow("walkthrough-paper.md")
    for name in ("report.html", "main.tex", "xdeval.bib", "curves.pdf", "videos.pdf"):
        assert Path(name).stat().st_size


def footage(seed, fight=(0, 0)):
    """A textured scene that flickers a little, and during the fight, a great deal."""
    random = np.random.default_rng(seed)
    scene = random.integers(70, 180, (6, 8, 3)).repeat(8, 0).repeat(8, 1)

    def picture(time):
        size = 60 if fight[0] <= time < fight[1] else 6
        return (scene + random.integers(-size, size, (6, 8, 1)).repeat(8, 0).repeat(8, 1)).astype(
            "u1"
        )

    return picture


def test_from_clips_to_an_alarm(follow, named_streams):
    for number in range(20):
        kind, fight = ("fight", (0, 9)) if number % 2 else ("normal", (0, 0))
        folder = Path("clips", kind, f"camera{number // 4}")
        folder.mkdir(parents=True, exist_ok=True)
        write_clip(folder / f"{number}.mp4", 2.1, footage(number, fight), fps=12)
    Path("normal-footage").mkdir()
    write_clip("normal-footage/0.mp4", 60, footage(20), fps=12)
    write_clip("new.mp4", 12, footage(20, (4, 8)), fps=12)

    assert '"type": "end"' in follow("walkthrough-clips.md")
    held_out = list(csv.DictReader(Path("run/held-out.csv").read_text().splitlines()))
    labels, scores = ([float(row[name]) for row in held_out] for name in ("violent", "score"))
    assert (len(labels), roc_auc_score(labels, scores)) == (20, 1)
    (event,) = csv.DictReader(Path("events.csv").read_text().splitlines())
    assert (event["kind"], float(event["start_seconds"])) == ("fight", pytest.approx(5, abs=1.1))
