"""The benchmarks, their protocols and their pinned files, as rows of data."""

from dataclasses import dataclass, field

import numpy as np

from xdeval.arrays import Integers
from xdeval.assets import Asset
from xdeval.metrics.curves import Metric

SNIPPET_FRAMES = 16
# The rate of XD-Violence, to which `xdeval extract` brings every video.
XD_FPS = 24

_VERA = ("vera-framework/VERA", "fd17c0ff95e81964187088f014d8120d67cf3ddf")
_VADCLIP = ("nwpu-zxr/VadCLIP", "f643c9132adcc0ea2aa549568ab30c49a45f0159")

XD_ANNOTATIONS = Asset(
    "Roc-Ng/XD-Violence",
    "3d4db78b15db767d31b1799be08b33a7bead9219",
    "images/annotations.txt",
    "27b583ba06fe2e096d7e3d281845365c3b24de7e30797ae5c1ec771667e04c2f",
)
# Only the frame counts are read from this file: its labels are wrong for 14 videos.
XD_LENGTHS = Asset(
    *_VERA,
    "Data/xd_test_800.json",
    "1e9e9cc520c8f4a976ab4502fb3444c9af5b194c935b0ab16aae7adbf93fd3c9",
)
XD_CLASS_EVENTS = Asset(
    *_VADCLIP,
    "list/annotations_multiclasses.txt",
    "7b5e297ffd43d3c7348f83f6f92790bedea530cd1eb6c9555573107dacff8fd4",
)
XD_TRAINING_LIST = Asset(
    "Roc-Ng/XDVioDet",
    "f846d8cfc454943ec165bd2489b71e7dc0a1064d",
    "list/audio.list",
    "8cf666783b12f9a5a679a91f3c0a6a28f8b65a8f919172ba9e2892ca988db1d2",
)
UCF_ANNOTATIONS = Asset(
    "henrryzh1/UR-DMU",
    "40cfdf5f8bebbc3b59373935f9d6ca00e2f32bbc",
    "list/UCF_Annotation.txt",
    "bdf45085ca9d13904b00c60e6cb2ba903f5836f854626fd4350b3d748e58d189",
)
UCF_TRAINING_LIST = Asset(
    *_VADCLIP,
    "list/Anomaly_Train.txt",
    "ea91e03de7581bfa6b139e663ebb7511ab1651c33427f85741d3f497a2027744",
)

XD_CLASSES = {
    "B1": "fighting",
    "B2": "shooting",
    "B4": "riot",
    "B5": "abuse",
    "B6": "car accident",
    "G": "explosion",
}


@dataclass(frozen=True)
class Protocol:
    """Which frames are scored, which of them are violent, and which metric leads."""

    name: str
    headline: Metric
    frame_step: int = 1
    """Frames are scored in whole blocks of this many."""
    dropped_frames: int = 0
    """Frames taken off a video's end before it is cut into blocks."""
    one_block_longer: tuple[str, ...] = ()
    shift: tuple[int, int] = (0, 0)
    """Added to an annotation `s e` to give the range [start, end), counted from 0."""

    def scored_frames(self, ids: tuple[str, ...], frame_counts: Integers) -> Integers:
        # A clip shorter than a block still gets one, as it does in `xdeval extract`.
        blocks = np.maximum((frame_counts - self.dropped_frames) // self.frame_step, 1)
        if self.one_block_longer:
            blocks += np.array([video in self.one_block_longer for video in ids])
        return blocks * self.frame_step


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    fps: float
    annotations: Asset
    training_list: Asset
    protocols: dict[str, Protocol]
    violent_first: bool
    """The official order is by name, with the violent videos first or not."""
    lengths: Asset | None = None
    """The frame counts, where the annotations lack them."""
    class_events: Asset | None = None
    class_names: dict[str, str] = field(default_factory=dict)

    @property
    def assets(self) -> list[Asset]:
        files = (self.annotations, self.lengths, self.training_list, self.class_events)
        return [asset for asset in files if asset]


def _by_name(*protocols: Protocol) -> dict[str, Protocol]:
    return {protocol.name: protocol for protocol in protocols}


DATASETS = {
    "xd-violence": Dataset(
        name="xd-violence",
        title="XD-Violence",
        fps=XD_FPS,
        annotations=XD_ANNOTATIONS,
        lengths=XD_LENGTHS,
        training_list=XD_TRAINING_LIST,
        class_events=XD_CLASS_EVENTS,
        class_names=XD_CLASSES,
        violent_first=True,
        protocols=_by_name(
            Protocol("official", "ap", frame_step=SNIPPET_FRAMES, dropped_frames=1),
            Protocol(
                "vadclip",
                "step_ap",
                frame_step=SNIPPET_FRAMES,
                one_block_longer=(
                    "v=KERh4R2BbS0__#1_label_A",
                    "v=vHnAmx0UYbM__#1_label_A",
                    "v=wQrV75N2BrI__#1_label_A",
                ),
            ),
            Protocol("lavad", "ap", shift=(0, 1)),
        ),
    ),
    "ucf-crime": Dataset(
        name="ucf-crime",
        title="UCF-Crime",
        fps=30,
        annotations=UCF_ANNOTATIONS,
        training_list=UCF_TRAINING_LIST,
        violent_first=False,
        protocols=_by_name(
            Protocol("official", "roc_auc", shift=(-1, 0)),
            Protocol("lavad", "roc_auc", shift=(0, 1)),
        ),
    ),
}
