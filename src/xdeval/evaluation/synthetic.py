"""A small synthetic benchmark, and three made-up detectors' scores in three layouts."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from xdeval.arrays import Array, Floats
from xdeval.benchmark.catalog import XD_CLASSES
from xdeval.errors import OutputError
from xdeval.files import write_text
from xdeval.scores.score_set import ScoreSet, SystemInfo, save_scores
from xdeval.timebase import SNIPPET_FRAMES

_SOURCES = 60


@dataclass(frozen=True)
class Demo:
    annotations: Path
    systems: dict[str, Path]


def write_demo(folder: Path) -> Demo:
    random = np.random.default_rng(0)
    rows = ["video,frames,class,start_frame,end_frame"]
    truth: dict[str, Floats] = {}
    for source in range(_SOURCES):
        origin = f"v=synthetic{source:02}" if source % 3 == 0 else f"Synthetic.Film.{source:02}"
        for clip in range(1, 3):
            code = list(XD_CLASSES)[source % 6] if random.random() < 0.6 else ""
            video = f"{origin}__#{clip}_label_" + (f"{code}-0-0" if code else "A")
            labels = np.zeros(random.integers(60, 200) * SNIPPET_FRAMES)
            start, length = (len(labels) * random.uniform([0, 0.15], 0.5)).astype(int)
            labels[start : start + length] = bool(code)
            event = f"{code},{start},{start + length}" if code else ",,"
            rows.append(f"{video},{len(labels) + 1},{event}")
            truth[video] = labels.reshape(-1, SNIPPET_FRAMES).mean(axis=1)

    def detector(skill: float) -> dict[str, Array]:
        scores = {}
        for video, labels in truth.items():
            drift = np.convolve(random.normal(size=len(labels) + 8), np.ones(9) / 3, "valid")
            logits = skill * labels + drift + random.normal(-2, 0.7)
            scores[video] = (1 / (1 + np.exp(-logits))).astype(np.float32)
        return scores

    demo = Demo(
        folder / "labels.csv",
        {
            "baseline": folder / "baseline.npz",
            "improved": folder / "improved.csv",
            "coarse": folder / "coarse.json",
        },
    )
    claim_demo_folder(folder, [demo.annotations, *demo.systems.values(), folder / "report.html"])
    baseline = detector(2.0)
    write_text(demo.annotations, "\n".join(rows) + "\n")
    save_scores(
        ScoreSet(baseline, SNIPPET_FRAMES, SystemInfo(synthetic=True)), demo.systems["baseline"]
    )
    table = [
        f"{video},{snippet},{score:.6f}\n"
        for video, scores in detector(2.8).items()
        for snippet, score in enumerate(scores)
    ]
    write_text(demo.systems["improved"], "video,snippet,score\n" + "".join(table))
    # Yes-or-no scores: their ties inflate AP, which the comparison then points out.
    coarse = {video: (scores > 0.2).astype(int).tolist() for video, scores in baseline.items()}
    write_text(demo.systems["coarse"], json.dumps(coarse))
    return demo


def claim_demo_folder(folder: Path, paths: list[Path]) -> None:
    """The demo's file names are common ones, so it replaces only those of an earlier demo."""
    notice = folder / "SYNTHETIC.txt"
    if not os.path.exists(notice) and (taken := next(filter(os.path.exists, paths), None)):
        raise OutputError(f"{taken} exists and is not the demo's; choose another `out=`")
    write_text(notice, "`xdeval demo` made up the files here, and replaces them when it runs.\n")
