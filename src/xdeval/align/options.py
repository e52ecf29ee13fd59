"""How to read scores, and which labels to join them with. Every function shares these options."""

from dataclasses import dataclass

from xdeval.benchmark import Benchmark, LabelChoice
from xdeval.benchmark.loading import LabelKeywords
from xdeval.errors import InputError
from xdeval.files import PathLike
from xdeval.timebase import TimeBase

MAX_SIGMA = 10_000


class Keywords(LabelKeywords, total=False):
    """The fields of Options, for type checkers to check keyword arguments against."""

    benchmark: str | Benchmark | None
    stride: int | None
    column: str | None
    order: str | None
    list_file: PathLike | None
    check_order: bool
    partial: bool
    fit: bool
    allow_training_videos: bool
    smooth: float
    modality: str | None
    mode: str | None


@dataclass(frozen=True, kw_only=True)
class Options(LabelChoice):
    stride: int | None = None
    column: str | None = None
    order: str | None = None
    list_file: PathLike | None = None
    check_order: bool = True
    partial: bool = False
    fit: bool = False
    allow_training_videos: bool = False
    smooth: float = 0
    modality: str | None = None
    mode: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        TimeBase(stride=self.stride)
        if not 0 <= self.smooth <= MAX_SIGMA:
            raise InputError(f"`smooth=` must be from 0 to {MAX_SIGMA:,}, not {self.smooth}")
        if self.order and self.list_file:
            raise InputError("`order=` and `list_file=` both give the order; keep one")
