"""Options shared by the commands that read features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from xdeval.cli.options import AnnotationsFile, BenchmarkName, Fps, Partial, ProtocolName, option
from xdeval.errors import InputError

if TYPE_CHECKING:
    from xdeval.detectors import Detector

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
Stride = Annotated[int | None, option("Frames to a row, if not 16.", "N", "--stride")]
Segments = Annotated[bool, option("The rows are 32 segments a video.", None, "--segments")]
ModeName = Annotated[
    Literal["offline", "online"] | None,
    option("online uses no future snippet, as `xdeval stream`.", "offline|online", "--mode"),
]
PrecisionName = Annotated[
    Literal["float32", "bfloat16"] | None,
    option(
        "bfloat16 is faster on hardware that has it, and less exact.",
        "float32|bfloat16",
        "--precision",
    ),
]


def time_grid(stride: int | None, segments: bool) -> dict[str, int | None]:
    """The `stride` keyword, if either option was given."""
    if segments and stride is not None:
        raise InputError("--stride and --segments both give the time grid; keep one")
    return {"stride": stride} if segments or stride is not None else {}


@dataclass(frozen=True)
class Videos:
    """Which videos the features are of, and how many frames a row covers."""

    benchmark: BenchmarkName = "xd-violence"
    protocol: ProtocolName = "official"
    annotations: AnnotationsFile = None
    fps: Fps = None
    split: Annotated[
        Literal["test", "all"], option("all: every video found, with no labels.", "test|all")
    ] = "test"
    stride: Stride = None
    segments: Segments = False

    def __post_init__(self) -> None:
        if self.split == "all" and self.annotations:
            raise InputError("--split all uses no labels; leave out that or --annotations")
        if self.fps is not None and not self.annotations:
            raise InputError("--fps is the rate of your own labels; give --annotations too")

    def keywords(self, detector: str | None = None) -> dict[str, Any]:
        """The labels and the time grid. Those of a run folder are its own by default."""
        from xdeval.benchmark import load_benchmark
        from xdeval.evaluation.systems import labels_of_run
        from xdeval.scores.run_folders import trained_with

        data = trained_with(detector)
        grid = time_grid(self.stride, self.segments) or ({"stride": data["stride"]} if data else {})
        if self.split == "all":
            labels = None
        elif data and self.benchmark == Videos.benchmark and not self.annotations:
            labels = labels_of_run(detector).under(self.protocol)
        else:
            labels = load_benchmark(
                self.benchmark, protocol=self.protocol, annotations=self.annotations, fps=self.fps
            )
        return {"benchmark": labels, **grid}


@dataclass(frozen=True)
class Running:
    features: FeatureFolders
    mode: ModeName = None
    window: Window = None
    device: Device = None
    streams: StreamList = None
    partial: Partial = False

    def load(self, detector: str) -> "Detector":
        from xdeval.detectors import load_detector
        from xdeval.features import parse_streams

        return load_detector(
            detector, streams=parse_streams(self.streams) if self.streams else None
        )

    @property
    def keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("mode", "window", "device", "partial")}
