"""Options shared by the commands that read features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from xdeval.cli.options import AnnotationsFile, BenchmarkName, ProtocolName, option
from xdeval.errors import InputError

if TYPE_CHECKING:
    from xdeval.benchmark import Benchmark
    from xdeval.detectors import Detector
    from xdeval.harness.plan import Settings

DetectorName = Annotated[
    str,
    typer.Argument(
        metavar="DETECTOR",
        help="A name from `xdeval detectors`, a run folder, a checkpoint, or MODULE:FACTORY.",
    ),
]
FeatureFolders = Annotated[
    list[str], option("A folder of features. May be repeated.", "[NAME=]DIR", "--features")
]
Device = Annotated[str | None, option("cpu or cuda; a GPU if there is one.", "NAME", "--device")]
Window = Annotated[
    int | None, option("Run online, over a trailing window of this length.", "SNIPPETS", "--window")
]
Cluster = Annotated[str | None, option("A Dask scheduler to run on.", "ADDRESS", "--cluster")]
StreamList = Annotated[
    str | None, option("Streams in order, such as rgb,audio or clip:512.", "LIST", "--streams")
]


@dataclass(frozen=True)
class Videos:
    """Which videos the features are of, and how many frames a row covers."""

    benchmark: BenchmarkName = "xd-violence"
    protocol: ProtocolName = "official"
    annotations: AnnotationsFile = None
    split: Annotated[
        Literal["test", "all"], option("all: every video found, with no labels.", "test|all")
    ] = "test"
    stride: Annotated[int | None, option("Frames to a row, if not 16.", "N")] = None
    segments: Annotated[bool, option("The rows are 32 segments a video.", None, "--segments")] = (
        False
    )

    def __post_init__(self) -> None:
        if self.segments and self.stride is not None:
            raise InputError("--stride and --segments both give the time grid; keep one")
        if self.split == "all" and self.annotations:
            raise InputError("--split all uses no labels; leave out that or --annotations")

    def defaulting_to_run(self, detector: str) -> "Videos":
        """A run folder knows its own labels and time grid."""
        from xdeval.scores.run_folders import trained_with

        videos, data = self, trained_with(detector)
        if data and self.stride is None and not self.segments:
            videos = replace(videos, stride=data["stride"], segments=data["stride"] is None)
        if data and (self.benchmark, self.annotations, self.split) == (
            Videos.benchmark,
            None,
            "test",
        ):
            videos = replace(videos, benchmark=data["benchmark"], annotations=data["annotations"])
        return videos

    @property
    def frames_per_row(self) -> int | None:
        from xdeval.benchmark.catalog import SNIPPET_FRAMES

        return None if self.segments else SNIPPET_FRAMES if self.stride is None else self.stride

    @cached_property
    def labels(self) -> "Benchmark | None":
        from xdeval.benchmark import load_benchmark

        if self.split == "all":
            return None
        return load_benchmark(self.benchmark, protocol=self.protocol, annotations=self.annotations)


@dataclass(frozen=True)
class Running:
    features: FeatureFolders
    mode: Annotated[
        Literal["offline", "online"] | None,
        option("online uses no future snippet.", "offline|online"),
    ] = None
    window: Window = None
    device: Device = None
    streams: StreamList = None
    partial: Annotated[bool, option("Score the videos that are there.", None, "--partial")] = False

    def load(self, detector: str) -> "Detector":
        from xdeval.detectors import load_detector
        from xdeval.features import parse_streams

        return load_detector(
            detector, streams=parse_streams(self.streams) if self.streams else None
        )

    def settings(self, videos: Videos) -> "Settings":
        return {
            "benchmark": videos.labels,
            "stride": videos.frames_per_row,
            "mode": self.mode,
            "window": self.window,
            "device": self.device,
            "partial": self.partial,
        }
