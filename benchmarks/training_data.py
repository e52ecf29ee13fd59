"""Write synthetic training features, in the official layout, at the real videos' lengths.

    python benchmarks/training_data.py FOLDER [VIDEOS]

All 3,954 videos take 21.5 GB. With VIDEOS, a random sample of that many is written.
"""

import json
import sys
from pathlib import Path

import numpy as np
from detectors_data import scenes

from xdeval.assets import Asset, fetch
from xdeval.benchmark.catalog import XD_LENGTHS

LENGTH_FILES = {
    "Data/xd_train.json": "007493cfd2978c5fa8b554b085c9e8c7c59ad5b116d90a20d79b13dc247fc8bc",
    "Data/xd_val.json": "e7fc29913a3d89a20b1c7181066352a2ea5091c363ae468cc054fa7714e01f6e",
}


def training_lengths():
    files = [Asset(XD_LENGTHS.repository, XD_LENGTHS.commit, *pin) for pin in LENGTH_FILES.items()]
    rows = [row for file in files for row in json.loads(fetch(file).read_bytes())]
    return {row["video_name"]: (row["length"] - 1) // 16 for row in rows}


def write_training_set(folder, videos=None):
    random, lengths = np.random.default_rng(0), training_lengths()
    rgb, audio = folder / "i3d-features/RGB", folder / "vggish-features/train"
    for each in (rgb, audio):
        each.mkdir(parents=True, exist_ok=True)
    # Windows of one long sequence: drawing five billion numbers would take minutes.
    pool = 0.25 * np.maximum(scenes(random, 40_000, 1152) + 0.5, 0)
    for video in random.permutation(list(lengths))[:videos]:
        rows = pool[random.integers(len(pool) - lengths[video] - 5) :][: lengths[video] + 4]
        for crop in range(5):
            np.save(rgb / f"{video}__{crop}.npy", rows[crop:][: lengths[video], :1024].copy())
        np.save(audio / f"{video}__vggish.npy", rows[: lengths[video], 1024:].copy())


if __name__ == "__main__":
    write_training_set(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
