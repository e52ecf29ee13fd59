"""The accumulator and its TorchMetrics form, beside the metric step of the official loop.

python benchmarks/accumulator.py
"""

import time

import numpy as np
import torch
from score_sets import public_scores
from sklearn.metrics import auc, precision_recall_curve
from timing import duration, race, table
from torchmetrics.classification import BinaryAveragePrecision

import xdeval

LABELS = xdeval.load_benchmark().frame_labels()
CALLS = 5  # Several a turn, because the peers leave the processor's caches cold.


def official_step(snippets):
    precision, recall, _ = precision_recall_curve(list(LABELS), np.repeat(list(snippets), 16))
    return 100 * auc(recall, precision)


def rows(name, scores):
    flat = np.concatenate(list(scores.values()))
    tensors = [(video, torch.tensor(values)) for video, values in scores.items()]
    np.random.default_rng(0).shuffle(tensors)
    theirs = BinaryAveragePrecision(compute_with_cache=False)
    theirs.update(torch.tensor(np.repeat(flat, 16)), torch.tensor(LABELS).long())
    for metric in (
        xdeval.Accumulator(),
        xdeval.TorchMetric(metric_options={"compute_with_cache": False}),
    ):

        def fill(metric=metric):
            metric.reset()
            for pair in tensors:
                metric.update(*pair)

        fill()
        start = time.perf_counter()
        found = float(metric.compute()["ap"])
        first = time.perf_counter() - start
        assert abs(found - official_step(flat)) < 1e-6
        contenders = {
            "fill": fill,
            "compute": lambda metric=metric: [metric.compute() for _ in range(CALLS)],
            "official": lambda: official_step(flat),
            "theirs": theirs.compute,
        }
        seconds = race(contenders, 5)
        ours = seconds["compute"] / CALLS
        peers = (
            f"{duration(seconds[n])} ({seconds[n] / ours:.0f}x)" for n in ("official", "theirs")
        )
        kind = f"`{type(metric).__name__}`, {name}"
        yield kind, duration(ours), *peers, duration(first), duration(seconds["fill"])


def main():
    sets = {"HL-Net": public_scores(0), "PEL4VAD": public_scores(2)}
    header = ["Scores", "`compute()`", "The official step", "BinaryAveragePrecision"]
    header += ["The first `compute()`", "800 calls of `update`"]
    print(table(header, [row for pair in sets.items() for row in rows(*pair)]))


if __name__ == "__main__":
    main()
