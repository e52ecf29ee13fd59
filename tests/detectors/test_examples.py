"""Run the examples in docs/features.md and docs/detectors.md, on a few short synthetic videos."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from features.feature_files import snippets_of, write_video

from xdeval.benchmark import loading

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture
def small_test_set(shared, tmp_path, monkeypatch):
    whole = loading.load_benchmark()
    by_length = np.argsort(whole.frame_counts)
    violent = whole.violent[by_length]
    small = whole.subset([*by_length[violent][:3], *by_length[~violent][:2]])
    monkeypatch.setattr(loading, "_pinned", lambda *_: small)
    for video, rows in snippets_of(small).items():
        write_video(tmp_path / "xd-features", video, rows, widths=(1024, 128))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("page", ["features.md", "detectors.md"])
def test_every_example_runs(cli, small_test_set, page):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    assert {language for language, _ in blocks} == {"sh", "python"}
    for language, code in blocks:
        if module := re.match(r"# (\w+\.py)", code):
            Path(module[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for program, *arguments in map(shlex.split, code.splitlines()):
                outcome = cli(*arguments)
                assert (program, outcome.status) == ("xdeval", 0), outcome
