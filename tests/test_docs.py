"""Run the manual's examples. The features, detectors and video pages have their own tests."""

import hashlib
import re
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import xdeval
from xdeval.assets import Asset
from xdeval.benchmark import loading
from xdeval.benchmark.catalog import DATASETS
from xdeval.training.demo import write_features

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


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
def test_each_saving_example_gives_the_right_ap(run_example, synthetic, example):
    run_example(*example, scores=synthetic.off)
    (saved,) = Path().iterdir()
    assert xdeval.evaluate(saved, resamples=0).ap == pytest.approx(synthetic.off_ap, abs=1e-6)


def test_a_benchmark_and_a_backbone_are_added_as_shown(tmp_path, monkeypatch):
    from video.clips import flat, write_clip

    from xdeval.video import extract_features
    from xdeval.video.extract.backbones import BACKBONES

    content = b'{"a": {"frames": 4, "events": [[1, 3]]}, "b": {"frames": 2, "events": []}}'
    asset = Asset("owner/campus", "1", "labels.json", hashlib.sha256(content).hexdigest())
    (tmp_path / asset.location).parent.mkdir(parents=True)
    (tmp_path / asset.location).write_bytes(content)
    monkeypatch.setenv("XDEVAL_MIRROR", str(tmp_path))
    with patch.dict(DATASETS), patch.dict(BACKBONES):
        for _, code in examples("docs/architecture.md"):
            exec(code, {"LABELS": asset})
        result = xdeval.evaluate({"a": [0, 3, 1, 0], "b": [2, 0]}, benchmark="campus")
        assert (result.headline, result.roc_auc) == ("roc_auc", 100 * 7 / 8)
        clip = write_clip(tmp_path / "a.mkv", 1, lambda t: flat(round(t * 24)), codec="ffv1")
        extract_features(clip, tmp_path, streams="brightness")
    assert np.load(tmp_path / "brightness/a__0.npy").tolist() == [[0, 15]]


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
