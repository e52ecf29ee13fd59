import numpy as np
import pytest

from xdeval.detectors import RELEASES, load_detector
from xdeval.features import select_videos


@pytest.fixture(scope="session")
def released(shared):
    return {name: load_detector(name) for name in RELEASES}


@pytest.fixture(scope="session")
def cases(shared):
    """The inputs from which the authors' outputs were recorded, and the two real videos."""
    with np.load(shared / "reference/inputs.npz") as saved:
        inputs = {
            case: [saved[f"{case}/rgb"].astype("f4"), saved[f"{case}/audio"].astype("f4")[None]]
            for case in {key.partition("/")[0] for key in saved}
        }
    real = select_videos(shared / "mirror/annadeng8", {"rgb": 1024, "audio": 128})
    return inputs | {video.id: video.load() for video in real}
