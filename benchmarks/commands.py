"""The evaluator's commands as whole processes, and the same work as Python calls.

python benchmarks/commands.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from score_sets import public_path, public_scores, resized
from timing import XDEVAL, duration, race, race_processes, table

import xdeval

SCRIPT = """
import sys, numpy as np
from sklearn.metrics import auc, precision_recall_curve
scores, labels = np.load(sys.argv[1]), np.load(sys.argv[2])
precision, recall, _ = precision_recall_curve(labels, np.repeat(scores, 16))
print(100 * auc(recall, precision))
"""
SIZES = {"One video": 0, "The test set": 1, "Ten times that": 10}


def cost(seconds, mebibytes):
    return f"{duration(seconds)}, {mebibytes:.0f} MiB"


def against_the_script(folder):
    off, on = public_path(0), public_path(1)
    np.save(folder / "gt.npy", xdeval.load_benchmark().frame_labels())
    found = race_processes(
        {
            "A five-line scikit-learn script": [
                sys.executable,
                "-c",
                SCRIPT,
                off,
                folder / "gt.npy",
            ],
            "`xdeval eval off.npy --resamples 0`": [*XDEVAL, "eval", off, "--resamples", 0],
            "`xdeval eval off.npy`": [*XDEVAL, "eval", off],
            "`xdeval report on.npy off.npy`": [
                *XDEVAL,
                "report",
                on,
                off,
                "--out",
                folder / "r.html",
            ],
            "`xdeval labels`": [*XDEVAL, "labels", "--out", folder / "labels.npy"],
            "`xdeval --help`": [*XDEVAL, "--help"],
        },
        rounds=3,
    )
    script = next(iter(found.values()))[0]
    rows = [
        (name, cost(*spent), f"{script / spent[0]:.1f}x" if " eval" in name else "")
        for name, spent in found.items()
    ]
    print(table(["Whole process", "Time, peak memory", "Speed-up"], rows))


def at_size(folder, copies):
    labels, a, b, c = (folder / name for name in ("labels.csv", "a.npz", "b.npz", "c.npz"))
    for index, path in enumerate([a, b]):
        scores, _ = resized(public_scores(index + 1), copies, labels)
        np.savez(path, **scores)
    commands = {
        "eval --resamples 0": ["eval", a, "--resamples", 0],
        "eval": ["eval", a],
        "compare": ["compare", a, b],
        "breakdown": ["breakdown", a],
        "events --budget 2": ["events", a, "--budget", 2],
        "convert": ["convert", a, c],
        "plot curves": ["plot", "curves", a, b, "--out", folder / "curves.pdf"],
        "report": ["report", a, b, "--out", folder / "report.html"],
    }
    calls = {
        "evaluate": lambda: xdeval.evaluate(scores, annotations=labels),
        "compare": lambda: xdeval.compare([a, b], annotations=labels),
        "breakdown": lambda: xdeval.breakdown(scores, annotations=labels),
        "evaluate_events": lambda: xdeval.evaluate_events(scores, annotations=labels, budget=2),
    }
    whole = {f"`xdeval {n}`": [*XDEVAL, *c, "--annotations", labels] for n, c in commands.items()}
    found = {name: cost(*spent) for name, spent in race_processes(whole, 1, warm=False).items()}
    return found | {f"`xdeval.{name}()`": duration(s) for name, s in race(calls, 1).items()}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        against_the_script(Path(scratch))
        columns = [at_size(Path(scratch), copies) for copies in SIZES.values()]
    print(table(["", *SIZES], [(name, *(c[name] for c in columns)) for name in columns[0]]))


if __name__ == "__main__":
    main()
