"""Weights and inputs that follow from a seed, in the form that each method's authors use.

authors.json lists the keys and shapes of their networks, and what their code, unedited, gave for
these weights and inputs. HyperVD's ran in float64. Losses were taken in training mode with the
dropout rate set to 0, and with UR-DMU's noise set to 1.
"""

import json
import zlib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

LENGTHS = (2, 5, 33, 600)
# The places at which the logits of each length were recorded.
PLACES = {length: np.unique(np.linspace(0, length - 1, 6, dtype=int)) for length in LENGTHS}


@cache
def recorded():
    return json.loads(Path(__file__).with_name("authors.json").read_text())


def noise(name, *shape):
    """From -1 to 1. NumPy promises that a bit generator's stream never changes."""
    bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw(-(-int(np.prod(shape)) // 4))
    values = bits.astype("<u8", copy=False).view("<i2")[: int(np.prod(shape))].reshape(shape)
    return values.astype(np.float32) / np.float32(2**15)


def weights(shapes):
    def tensor(key, shape):
        values = torch.tensor(noise(key, *shape))
        if len(shape) > 1:
            return values * (4 / np.prod(shape[1:]) if "memory" not in key else 1) ** 0.5
        if key.endswith((".k", ".c", "num_batches_tracked")):  # Curvatures, and a count.
            return torch.ones(shape)
        return values / 4 + key.endswith(("weight", "running_var"))

    return {key: tensor(key, shape) for key, shape in shapes.items()}


def rows(samples, snippets, width):
    """Scenes of four snippets, so that similarities fall on both sides of any threshold."""
    scenes = noise(f"scenes {snippets}", samples, snippets // 4 + 1, width).repeat(4, axis=1)
    return (scenes[:, :snippets] + noise("rows", samples, snippets, width) / 50).clip(0) / 2


@cache
def detector(name):
    """Ours, loaded from a checkpoint with the authors' keys."""
    from xdeval import load_detector

    with TemporaryDirectory() as folder:
        torch.save(weights(recorded()[name]["shapes"]), path := Path(folder, name))
        return load_detector(path)


def inputs(name, snippets, samples=2):
    widths = list(detector(name).streams.values())
    return np.split(rows(samples, snippets, sum(widths)), np.cumsum(widths)[:-1], axis=2)
