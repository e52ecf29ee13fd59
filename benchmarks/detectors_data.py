"""Write synthetic features, in the official layout, for videos of the test set's real lengths.

    python benchmarks/detectors_data.py FOLDER

Rows drift within scenes and jump between them, so that similarities fall on both sides of the
detectors' thresholds. They carry no information about the labels.
"""

import sys
from pathlib import Path

import numpy as np

from xdeval.benchmark import load_benchmark

CROPS = 5
SCENE_SNIPPETS = 12


def scenes(random, snippets, width):
    scene = np.cumsum(random.random(snippets) < 1 / SCENE_SNIPPETS)
    parts = [random.standard_normal((rows, width), np.float32) for rows in (1, scene[-1] + 1)]
    noise = random.standard_normal((snippets, width), np.float32)
    return 0.5 * parts[0] + 0.7 * parts[1][scene] + 0.5 * noise


def write_video(folder, video, snippets, random):
    rgb, audio = folder / "i3d-features/RGBTest", folder / "vggish-features/test"
    for each in (rgb, audio):
        each.mkdir(parents=True, exist_ok=True)
    view = scenes(random, snippets, 1024)
    for crop in range(CROPS):
        rows = view + 0.3 * random.standard_normal(view.shape, np.float32)
        np.save(rgb / f"{video}__{crop}.npy", 0.25 * np.maximum(rows + 0.5, 0))
    sound = 0.6 * np.maximum(scenes(random, snippets, 128) - 0.25, 0)
    np.save(audio / f"{video}__vggish.npy", sound)


def write_test_set(folder):
    benchmark, random = load_benchmark(), np.random.default_rng(0)
    for video, frames in zip(benchmark.ids, benchmark.frame_counts, strict=True):
        write_video(folder, video, (frames - 1) // 16, random)


if __name__ == "__main__":
    write_test_set(Path(sys.argv[1]))
