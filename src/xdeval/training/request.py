"""What the caller of `train` or `ablate` asked for."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdeval.errors import InputError, first_repeat
from xdeval.features.index import Sources, absolute_sources
from xdeval.training.recipes import as_list, make_recipe, method_of, read_config
from xdeval.training.settings import Data, Settings

if TYPE_CHECKING:
    from xdeval.training.loop import Report


_DATA_PATHS = ("annotations", "manifest", "store")
_DATA_VALUES = ("benchmark", "protocol", "fps", "stride", "partial", "synthetic")
MAX_SEEDS = 1000


@dataclass(frozen=True)
class Request:
    """Training options from keywords and a TOML file, sorted by what they are for."""

    data: Data
    seeds: tuple[int, ...]
    recipe: str | None
    modalities: tuple[str, ...]
    init: str | None
    device: str | None
    overwrite: bool
    workers: int
    cluster: str | None
    report: "Report | None"
    overrides: dict[str, Any]

    @classmethod
    def of(cls, features: Sources, options: Mapping[str, Any], *, seeds: int = 1) -> "Request":
        given = dict(options)
        if config := given.pop("config", None):
            given = read_config(Path(config)) | given
        paths: dict[str, Any] = {
            key: os.path.abspath(path) for key in _DATA_PATHS if (path := given.pop(key, None))
        }
        values = {key: given.pop(key) for key in _DATA_VALUES if key in given}
        init = given.pop("init", None)
        return cls(
            data=Data(features=absolute_sources(features), **paths, **values),
            seeds=_seeds(given.pop("seeds", seeds), given.pop("seed", 0)),
            recipe=given.pop("recipe", None),
            modalities=tuple(as_list(given.pop("modalities", ()))),
            init=os.path.abspath(init) if init and os.path.exists(init) else init,
            device=given.pop("device", None),
            overwrite=given.pop("overwrite", False),
            workers=given.pop("workers", 1),
            cluster=given.pop("cluster", None),
            report=given.pop("report", None),
            overrides=given,
        )

    def settings(self, detector: str) -> Settings:
        own_videos = self.data.manifest and "small" in method_of(detector).recipes
        recipe = self.recipe or ("small" if own_videos else "release")
        return Settings(
            detector=detector,
            recipe=make_recipe(detector, recipe, self.overrides),
            data=self.data,
            modalities=self.modalities,
            init=self.init,
            device=self.device,
        )


def _seeds(seeds: Any, first: Any) -> tuple[int, ...]:
    """A count of seeds from the first, or the seeds themselves."""
    try:
        numbers: Sequence[int] = [int(str(seed)) for seed in as_list(seeds)]
        if len(numbers) == 1 and not isinstance(seeds, list | tuple):
            numbers = range(int(first), int(first) + min(numbers[0], MAX_SEEDS + 1))
    except ValueError:
        numbers = []
    if not 0 < len(numbers) <= MAX_SEEDS or min(numbers) < 0 or first_repeat(map(str, numbers)):
        raise InputError(
            f"`seeds=` takes a count from 1 to {MAX_SEEDS}, or distinct seeds such as 0,1,2; "
            "for one particular seed, give `seed=`"
        )
    return tuple(numbers)
