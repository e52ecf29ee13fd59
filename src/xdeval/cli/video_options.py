"""Options shared by the commands that read video."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from xdeval.cli.model_options import Device, ModeName, PrecisionName, Window
from xdeval.cli.options import option
from xdeval.cli.output import tell
from xdeval.errors import InputError

if TYPE_CHECKING:
    from xdeval.detectors import Mode
    from xdeval.video import AlarmRule, VideoDetector

VideoPaths = Annotated[
    list[Path], typer.Argument(metavar="VIDEOS...", help="Video files, or folders of them.")
]
DetectorOption = Annotated[
    str, option("A released detector, a run folder, a checkpoint or module:factory.", "NAME")
]


@dataclass(frozen=True)
class Networks:
    crops: Annotated[int | None, option("The centre alone, or the corners too.", "1|5")] = None
    precision: PrecisionName = None
    device: Device = None
    weights: Annotated[
        list[str] | None, option("A stream's weights on disk. May be repeated.", "STREAM=PATH")
    ] = None

    def __post_init__(self) -> None:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        if not sys.stderr.isatty():
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    @property
    def weight_paths(self) -> dict[str, str]:
        pairs = [text.partition("=") for text in self.weights or ()]
        paths = {stream: path for stream, _, path in pairs if path}
        if len(paths) != len(pairs):
            raise InputError("give --weights as STREAM=PATH, once a stream, as in rgb=rgb.pt")
        return paths

    def load(
        self, detector: str, mode: "Mode | None", window: int | None = None
    ) -> "VideoDetector":
        from xdeval.video import VideoDetector

        loaded = VideoDetector(
            detector,
            mode=mode,
            window=window,
            crops=self.crops,
            precision=self.precision,
            device=self.device,
            weights=self.weight_paths,
        )
        tell("note", loaded.notes)
        return loaded


@dataclass(frozen=True)
class Scoring:
    detector: DetectorOption = "hlnet"
    mode: ModeName = None
    window: Window = None


@dataclass(frozen=True)
class Alarms:
    threshold: Annotated[float, option("An event starts at this score or more.", "SCORE")] = 0.5
    off_threshold: Annotated[
        float | None, option("It ends below this score, if not the threshold.", "SCORE")
    ] = None
    min_seconds: Annotated[float, option("Leave out shorter events.", "SECONDS")] = 0
    merge_seconds: Annotated[float, option("Join events at most this far apart.", "SECONDS")] = 0

    @property
    def rule(self) -> "AlarmRule":
        from xdeval.video import AlarmRule

        return AlarmRule(**vars(self))
