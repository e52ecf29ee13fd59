"""Everything that decides a training run's result."""

from dataclasses import dataclass

from xdeval.timebase import SNIPPET_FRAMES
from xdeval.training.recipes import Recipe


@dataclass(frozen=True, kw_only=True)
class Data:
    """Where the features and labels are. Paths are absolute, so that any worker finds them."""

    features: tuple[str, ...]
    benchmark: str = "xd-violence"
    protocol: str = "official"
    annotations: str | None = None
    manifest: str | None = None
    fps: float | None = None
    stride: int | None = SNIPPET_FRAMES
    partial: bool = False
    store: str | None = None
    synthetic: bool = False


@dataclass(frozen=True, kw_only=True)
class Settings:
    detector: str
    recipe: Recipe
    data: Data
    modalities: tuple[str, ...] = ()
    """Empty for the detector's own streams, else rgb and audio, else every stream found."""
    init: str | None = None
    seed: int = 0
    device: str | None = None
