"""HL-Net's training step, loading included, beside the authors' code and causal-mil's.

    python benchmarks/training_data.py FEATURES 512
    python benchmarks/training.py XDVIODET_CHECKOUT FEATURES

Each contender first warms up for one epoch. They then take turns, an epoch at a time.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from timing import precisions, race, table

from xdeval import Settings, Task
from xdeval.features import select_videos
from xdeval.methods import METHODS
from xdeval.training.batches import Batches
from xdeval.training.loop import Learner
from xdeval.training.store import open_store

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def import_authors(checkout, *names, device="cpu"):
    sys.path.insert(0, str(checkout))
    if device == "cpu":  # Their layers name the GPU.
        move = torch.Tensor.to
        torch.Tensor.to = lambda t, *a, **k: move(t, *("cpu" if x == "cuda" else x for x in a), **k)
    return map(importlib.import_module, names)


def authors_epoch(checkout, videos, scratch):
    names = "dataset", "model", "option", "train"
    dataset, model, option, train = import_authors(checkout, *names, device=DEVICE)
    settings = option.parser.parse_args([])
    for at, name in enumerate(["rgb_list", "audio_list"]):
        paths = [f"{array.path}\n" for video in videos for array in video.streams[at].arrays]
        (scratch / name).write_text("".join(paths))
        setattr(settings, name, scratch / name)
    # Loader workers only slow it down on two cores.
    loading = {} if DEVICE == "cpu" else {"num_workers": settings.workers, "pin_memory": True}
    loader = torch.utils.data.DataLoader(dataset.Dataset(settings), 128, True, **loading)
    network = model.Model(settings).to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters(), settings.lr)
    return lambda: train.train(loader, network, optimizer, torch.nn.BCELoss(), DEVICE, True)


def our_epoch(name, store, violent, precision):
    method = METHODS[name].load()(Task({"rgb": 1024, "audio": 128})).to(DEVICE).train()
    batches = Batches(
        store=store,
        violent=violent,
        classes=np.zeros((len(violent), 0), bool),
        videos=np.arange(len(violent)),
        method=type(method),
        batch_size=128,
        device=DEVICE,
    )
    learner = Learner(method, Settings(learning_rate=1e-4, precision=precision))
    random = np.random.default_rng(0)
    with torch.no_grad():
        method.initialise(batches.sample(random))
    return lambda: [float(learner.step(parts, 0)["loss"]) for parts in batches.epoch(1, random)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("features", type=Path)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    videos = select_videos(arguments.features, {"rgb": 1024, "audio": 128})
    with tempfile.TemporaryDirectory() as scratch:
        store = open_store(videos, 200, folder=scratch)
        violent = np.array(["_label_A" not in video.id for video in videos])
        steps = -(-len(store.lengths) // 128)
        contenders = {
            "The authors' code": authors_epoch(arguments.checkout, videos, Path(scratch)),
            **{f"`hlnet`, {p}": our_epoch("hlnet", store, violent, p) for p in precisions()},
            "`causal-mil`": our_epoch("causal-mil", store, violent, "float32"),
        }
        seconds = race(contenders, arguments.rounds)
    peer = seconds["The authors' code"]
    rows = [(name, f"{s / steps:.3f} s", f"{peer / s:.1f}x") for name, s in seconds.items()]
    print(table([f"A step of 128 ({DEVICE})", "Time", "Speed-up"], rows))


if __name__ == "__main__":
    main()
