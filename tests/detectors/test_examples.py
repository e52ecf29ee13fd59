"""Run the examples of the pages on features, detectors and training, on synthetic videos."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from features.feature_files import save, snippets_of, write_video
from methods import seeded

from xdeval.benchmark import loading

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture
def small_test_set(synthetic, tmp_path, monkeypatch):
    whole = loading.load_benchmark()
    by_length = np.argsort(whole.frame_counts)
    violent = whole.violent[by_length]
    small = whole.subset([*by_length[violent][:3], *by_length[~violent][:2]])
    monkeypatch.setattr(loading, "_pinned", lambda *_: small)
    training = [
        f"Own.{n}__#0_label_{code}"
        for n, code in enumerate([*"AAAG", "B1", "B2", "B4", "B5", "B6"])
    ]
    for module in ("training.split", "features.check"):
        monkeypatch.setattr(f"xdeval.{module}.training_ids", lambda _: training)
    for video, rows in (snippets_of(small) | dict.fromkeys(training, 9)).items():
        write_video(tmp_path / "xd-features", video, rows, widths=(1024, 128))
    for number, rows in enumerate(np.random.default_rng(0).random((6, 3, 4))):
        save(tmp_path / f"clip-features/{['fight', 'normal'][number % 2]}/{number}.npy", rows)
    monkeypatch.setattr("xdeval.detectors.loading._released", seeded.detector)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("page", ["features.md", "detectors.md", "training.md", "methods.md"])
def test_every_example_runs(cli, small_test_set, page):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    assert blocks
    for language, code in blocks:
        if module := re.match(r"# (\w+\.py)", code):
            Path(module[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for program, *arguments in map(shlex.split, code.splitlines()):
                outcome = cli(*arguments)
                assert (program, outcome.status) == ("xdeval", 0), outcome
