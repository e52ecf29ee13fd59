"""The public score sets, measured here beside the figures that were published for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from xdeval.assets import Asset, fetch
from xdeval.benchmark.loading import load_benchmark
from xdeval.evaluation.compare import evaluate
from xdeval.evaluation.results import Evaluation
from xdeval.records import Result

_HL_NET = (
    "boostcampaitech3/final-project-level3-cv-09",
    "ddda6d16237c3c8394e930893cc9ee485f96767b",
)
_URF = ("Rathgrith/NeurIPS_2025-URF-ZS-HVAA", "7561ea828b92b87b5f6f6d057c4848455e79e491")
_THIRD_PARTY = "a third party's run of the released checkpoint"


@dataclass(frozen=True)
class PublicScores:
    name: str
    files: Asset
    """One file, or a folder with a JSON file for each video."""
    published: float | None
    """In the protocol's headline metric."""
    remark: str
    benchmark: str = "xd-violence"
    protocol: str = "official"
    smooth: float = 0

    @property
    def asset(self) -> Asset:
        if Path(self.files.path).suffix:
            return self.files
        ids = load_benchmark(self.benchmark).ids
        return replace(self.files, members=tuple(f"{video}.json" for video in ids))


@dataclass(frozen=True)
class Reproduction(Result):
    name: str
    published: float | None
    measured: Evaluation
    remark: str


PUBLIC_SCORES = (
    PublicScores(
        "HL-Net offline",
        Asset(
            *_HL_NET,
            "XDVioDet/off.npy",
            "0d9a98ddb56a978d6668d4ff7b1b89a89f9c26b7d1744d184fcec121e8703fb7",
        ),
        78.64,
        _THIRD_PARTY,
    ),
    PublicScores(
        "HL-Net online",
        Asset(
            *_HL_NET,
            "XDVioDet/on.npy",
            "91e1d9acdfe0123cf83e039f369d452751b3b81dbdc044a286c9cd0bdfae5bcd",
        ),
        73.67,
        _THIRD_PARTY,
    ),
    PublicScores(
        "PEL4VAD, modified",
        Asset(
            "yatoyun/PEL4VAD-test",
            "ac3aa88c122bb8dfc79cbcd2155c108cac5cc0a7",
            "result/xd/result.csv",
            "94bc9d7218c62e81884a28b83d40c0b086ecc7b6da401fa39697c02ae1713a46",
        ),
        None,
        "a third party's variant; the original reports 85.59",
    ),
    PublicScores(
        "URF-HVAA",
        Asset(
            *_URF,
            "data/xd_violence/refined_scores/videollama3_7B",
            "f65a4187ab23b9def11f133d0fe45503995a099326b115c1c09f4538faba2e67",
        ),
        68.06705502903485,
        "its authors' scores, smoothed with sigma 10 as they do",
        protocol="lavad",
        smooth=10,
    ),
    PublicScores(
        "URF-HVAA",
        Asset(
            *_URF,
            "data/ucf_crime/refined_scores/videollama3_7B",
            "b05826bbae29e56d30d833a847d725d412da8c0fc18176b43e6bfc9586906bde",
        ),
        84.2866235787871,
        "its authors' scores, smoothed with sigma 10 as they do",
        benchmark="ucf-crime",
        protocol="lavad",
        smooth=10,
    ),
)


def reproduce() -> Iterator[Reproduction]:
    for scores in PUBLIC_SCORES:
        measured = evaluate(
            fetch(scores.asset),
            benchmark=scores.benchmark,
            protocol=scores.protocol,
            smooth=scores.smooth,
        )
        yield Reproduction(scores.name, scores.published, measured, scores.remark)
