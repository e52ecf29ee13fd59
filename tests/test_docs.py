"""Run the manual's examples. The features, detectors and video pages have their own tests."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import xdeval
from xdeval.benchmark import loading
from xdeval.training.demo import write_features

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    found = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert found
    return found


@pytest.fixture
def run_example(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def use_synthetic_benchmark():
        annotations = write_features(Path("synthetic"), training_videos=12, test_videos=6)
        Path("synthetic/features").rename("xd-features")
        own = xdeval.load_benchmark(annotations=annotations)
        monkeypatch.setattr(loading, "_pinned", lambda *_: own)
        trained = [path.stem for path in Path("xd-features/rgb").iterdir()]
        monkeypatch.setattr("xdeval.training.split.training_ids", lambda _: trained)

    def run(language, code, **names):
        if "xd-features" in code and not Path("xd-features").exists():
            use_synthetic_benchmark()
        if language == "python":
            exec(code, names)
            return
        for program, *arguments in map(shlex.split, code.splitlines()):
            outcome = cli(*arguments)
            assert (program, outcome.status) == ("xdeval", 0), outcome

    return run


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{p}.md" for p in ("protocol", "statistics", "api", "migrating")),
    ],
)
def test_examples(run_example, real, off, on, page):
    shutil.copy(off, "scores.npy")
    shutil.copy(on, "base.npy")
    np.savez("class_scores.npz", **{v: np.tile(s[:, None], 7) for v, s in real.off.items()})
    for seed in range(2):
        scores = {video: values ** (seed + 1) for video, values in real.off.items()}
        xdeval.save_scores(xdeval.ScoreSet(scores), f"runs/seed{seed}.npz")
    for language, code in examples(page):
        run_example(language, code)


@pytest.mark.parametrize("example", examples("docs/formats.md"), ids=lambda _: "layout")
def test_each_saving_example_gives_the_right_ap(run_example, real, example):
    run_example(*example, scores=real.off)
    (saved,) = Path().iterdir()
    assert xdeval.evaluate(saved, resamples=0).ap == pytest.approx(78.99734656, abs=1e-6)


def test_the_output_shown_is_the_real_one(cli, off):
    shown = cli("eval", off).out
    for page, start in [("README.md", "AP "), ("docs/protocol.md", "benchmark:")]:
        (block,) = re.findall(rf"```text\n({start}.*?)```", (ROOT / page).read_text(), re.S)
        assert block in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
