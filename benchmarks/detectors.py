"""The released detectors beside their authors' code, on synthetic features of the real lengths.

    python benchmarks/detectors_data.py FEATURES
    python benchmarks/detectors.py FEATURES --peers FOLDER [--only hlnet] [--device cuda]

FOLDER holds checkouts named XDVioDet, MACIL_SD, cma_xdVioDet and HyperVD. HyperVD needs geoopt.
Every run is a new process. "Scoring" runs from the first file to the last score; "command" is
the whole of their infer.py against the whole of `xdeval run`, imports and metrics included.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import XDEVAL, in_new_process, precisions

from xdeval.assets import fetch
from xdeval.benchmark import load_benchmark
from xdeval.detectors import RELEASES, load_detector
from xdeval.detectors.run import run_detector
from xdeval.features import select_videos
from xdeval.methods import METHODS


def seconds_of(command, **options):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return time.perf_counter() - start


def write_lists(features, folder):
    benchmark = load_benchmark()
    videos = select_videos(features, {"rgb": 1024, "audio": 128}, benchmark=benchmark)
    folder.mkdir()
    np.save(folder / "gt.npy", benchmark.frame_labels())
    for place, name in enumerate(("rgb", "audio")):
        arrays = [array for video in videos for array in video.streams[place].arrays]
        (folder / f"{name}_test.list").write_text("".join(f"{a.path.resolve()}\n" for a in arrays))


def warm(features):
    """Neither side should be the one to fill the page cache."""
    for path in features.rglob("*.npy"):
        path.read_bytes()


def theirs(name, arguments, folder):
    checkpoint = RELEASES[name].checkpoint
    checkout = arguments.peers.resolve() / checkpoint.repository.partition("/")[2]
    script = Path(__file__).resolve().with_name("detectors_peer.py")
    given = [checkout, fetch(checkpoint).resolve(), arguments.device, str(arguments.workers)]
    warm(arguments.features)
    command = seconds_of([sys.executable, script, *given, "out.npz"], cwd=folder)
    with np.load(folder / "out.npz") as out:
        return float(out["seconds"]), command, out["scores"]


def score(name, features, options):
    detector = load_detector(name)
    detector.scorer(device=options["device"])  # Their timer also starts with the model in place.
    start = time.perf_counter()
    scores = run_detector(detector, features, **options)
    return time.perf_counter() - start, np.concatenate(list(scores.values.values()))


def ours(name, arguments, variant):
    features, options = arguments.features, variant | {"device": arguments.device}
    warm(features)
    scoring, scores = in_new_process(score, name, features, options)
    flags = [f"--{key}={value}" for key, value in options.items()]
    command = seconds_of([*XDEVAL, "run", name, "--features", features, *flags])
    return scoring, command, scores


def compare(name, arguments, folder):
    variants = [{"precision": each} for each in precisions(arguments.device)]
    variants += [{"mode": mode} for mode in list(METHODS[name].modes)[1:]]
    rounds = [
        [theirs(name, arguments, folder), *(ours(name, arguments, v) for v in variants)]
        for _ in range(arguments.rounds)
    ]
    peer, *own = (
        [statistics.median(run[part] for run in runs) for part in (0, 1)]
        for runs in zip(*rounds, strict=True)
    )
    print(f"| {name}, authors' | {peer[0]:.1f} s | {peer[1]:.1f} s | |")
    for options, times, (*_, scores) in zip(variants, own, rounds[0][1:], strict=True):
        cells = [
            f"{our:.1f} s ({their / our:.1f}x)" for our, their in zip(times, peer, strict=True)
        ]
        gap = "" if "mode" in options else f"{abs(scores - rounds[0][0][2]).max():.0e}"
        print(f"| {name}, {next(iter(options.values()))} | {' | '.join(cells)} | {gap} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--only", choices=RELEASES, action="append")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=0, help="loader processes for the authors")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_lists(arguments.features, Path(scratch, "list"))
        print("| detector | scoring | command | largest score difference |\n|---|---|---|---|")
        for name in arguments.only or RELEASES:
            compare(name, arguments, Path(scratch))
