"""How to read scores and which labels to join them with. Every function shares these options."""

import math
from dataclasses import dataclass
from typing import TypedDict

from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.grids import require_stride
from xdeval.errors import InputError
from xdeval.files import PathLike

MAX_SIGMA = 10_000


class Keywords(TypedDict, total=False):
    """The fields of Options, for type checkers to check keyword arguments against."""

    benchmark: str | Benchmark
    protocol: str | None
    annotations: PathLike | None
    fps: float | None
    stride: int | None
    column: str | None
    order: str | None
    list_file: PathLike | None
    check_order: bool
    partial: bool
    smooth: float
    modality: str | None
    mode: str | None


@dataclass(frozen=True, kw_only=True)
class Options:
    benchmark: str | Benchmark = "xd-violence"
    protocol: str | None = None
    annotations: PathLike | None = None
    fps: float | None = None
    stride: int | None = None
    column: str | None = None
    order: str | None = None
    list_file: PathLike | None = None
    check_order: bool = True
    partial: bool = False
    smooth: float = 0
    modality: str | None = None
    mode: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.smooth <= MAX_SIGMA:
            raise InputError(f"--smooth must be from 0 to {MAX_SIGMA:,}, not {self.smooth}")
        require_stride(self.stride)
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"--fps must be above 0, not {self.fps}")
        if self.order and self.list_file:
            raise InputError("--order and --list both give the order; keep one")
        if self.annotations is not None and isinstance(self.benchmark, Benchmark):
            raise InputError("a loaded Benchmark has its labels already; leave out annotations")
