"""More inputs made from the synthetic test set: a second benchmark, runs and public score sets."""

import hashlib
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import xdeval
from xdeval.assets import Asset
from xdeval.benchmark.catalog import DATASETS
from xdeval.evaluation import published

AWKWARD = "=_a#1 50% <script>alert(1)</script> [b] $x^2$ \\input{y} & |~*"


def pin_auc_benchmark(synthetic, monkeypatch):
    """The same videos as `ucf-crime`, where ROC AUC is the headline."""
    official = replace(synthetic.dataset.protocols["official"], headline="roc_auc")
    protocols = {"official": official, "lavad": replace(official, name="lavad")}
    dataset = replace(synthetic.dataset, name="ucf-crime", title="UCF-Crime", protocols=protocols)
    monkeypatch.setitem(DATASETS, "ucf-crime", dataset)


def pin_public_scores(synthetic, monkeypatch):
    """`off` as HL-Net offline, and `on` as URF-HVAA, which is smoothed. HL-Net online is gone."""
    offline, online, _, urf, *_ = published.PUBLIC_SCORES

    def pinned(scores, path):
        asset = Asset(
            "made/up", "synthetic", path.name, hashlib.sha256(path.read_bytes()).hexdigest()
        )
        (synthetic.mirror / asset.location).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, synthetic.mirror / asset.location)
        return replace(scores, files=asset, member="", order="official")

    sets = (pinned(offline, synthetic.off_file), online, pinned(urf, synthetic.on_file))
    monkeypatch.setattr(published, "PUBLIC_SCORES", sets)


def save(path, scores, **info):
    xdeval.save_scores(xdeval.ScoreSet(scores, 16, xdeval.SystemInfo(**info)), path)
    return path


def write_run(folder, scores, **labels):
    """A run as version 0.1.0 stored it, with these scores, and tested on these labels."""
    folder.mkdir(parents=True)
    with zipfile.ZipFile(Path(__file__).parent / "released/0.1.0.zip") as archive:
        for name in (name for name in archive.namelist() if name.startswith("runs/clips/")):
            (folder / Path(name).name).write_bytes(archive.read(name))
    settings = json.loads((folder / "settings.json").read_text())
    settings["data"] |= labels
    (folder / "settings.json").write_text(json.dumps(settings, default=str))
    save(folder / "scores-offline.npz", scores)
    return folder


def changed(scores, function):
    return {video: function(values) for video, values in scores.items()}


def noisy(scores, seed, scale):
    random = np.random.default_rng(seed)
    return changed(scores, lambda values: values + scale * random.normal(size=len(values)))


def write_labels(path, synthetic, ids, name=lambda video: video):
    """Some of the synthetic videos as the user's own. Renamed, they have no unscored frames."""
    rows = ["video,frames,fps,start_frame,end_frame,class"]
    for video in ids:
        frames = synthetic.frames[video] if name(video) == video else len(synthetic.labels(video))
        spans = [
            f"{a},{min(b, frames)},fighting"
            for a, b in synthetic.events.get(video, [])
            if a < frames
        ]
        rows += [f"{name(video)},{frames},24,{span}" for span in spans or [",,"]]
    path.write_text("\n".join(rows), encoding="utf-8")
    return path
