"""Train the authors' HL-Net on UCF-Crime with their own recipe, as a yardstick for ours.

    python benchmarks/training_ucf.py XDVIODET_CHECKOUT crime_detection/UCF-Crime [SEEDS]

Their model and training step run unedited, on a CPU. The last epoch is scored by xdeval.
"""

import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import torch
from timing import table
from training import import_authors

import xdeval
from xdeval.features import select_videos


def train_seed(checkout, features, seed):
    warnings.simplefilter("ignore")  # They step the schedule before the optimizer.
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model, train = import_authors(checkout, "model", "train")
    videos = select_videos(features, {"rgb": 1024})
    rows = {video.id: torch.from_numpy(video.load()[0][0]) for video in videos}
    test = {video: rows.pop(video) for video in xdeval.load_benchmark("ucf-crime").ids}
    samples = [(values, float("Normal" not in video)) for video, values in rows.items()]
    loader = torch.utils.data.DataLoader(samples, 128, shuffle=True)
    network = model.Model(SimpleNamespace(feature_size=1024, num_classes=1))
    groups = [
        {"params": [each], "lr": 5e-5 if "approximator" in name else 1e-4}
        for name, each in network.named_parameters()
    ]
    optimizer = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [10])
    for _ in range(50):
        schedule.step()
        train.train(loader, network, optimizer, torch.nn.BCELoss(), "cpu", True)
    with torch.no_grad():
        heads = network.eval()(torch.stack(list(test.values())), None)
    return [dict(zip(test, logits[..., 0].sigmoid().numpy(), strict=True)) for logits in heads]


def main(checkout, features, seeds=16):
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        runs = list(pool.map(partial(train_seed, checkout, features), range(int(seeds))))
    rows = []
    for mode, scores in zip(("offline", "online"), zip(*runs, strict=True), strict=True):
        found = xdeval.evaluate(xdeval.Seeds(*scores), benchmark="ucf-crime")
        rows.append((mode, f"{found.roc_auc:.2f} ± {found.roc_auc_spread:.2f}"))
    print(table(["The authors' code", "ROC AUC"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
