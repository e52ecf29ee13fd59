"""Options shared by train and ablate."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from xdeval.cli.model_options import Cluster, Device, Segments, Stride, time_grid
from xdeval.cli.options import Fps, Partial, option
from xdeval.errors import InputError, choose

Text = str | None


@dataclass(frozen=True)
class TrainingOptions:
    """None means not given, so that the TOML file and then the recipe decide."""

    recipe: Annotated[
        Text, option("release, paper, or small (the default with --manifest).", "NAME")
    ] = None
    modalities: Annotated[Text, option("Streams, such as rgb,audio.", "LIST")] = None
    branches: Annotated[Text, option("Any of holistic,localized,score.", "LIST")] = None
    seeds: Annotated[Text, option("How many seeds, or which: 3 or 0,1,2.", "N|LIST")] = None
    seed: Annotated[int | None, option("The first seed (0 by default).", "N")] = None
    epochs: Annotated[int | None, option("Passes over the training videos.", "N")] = None
    learning_rate: Annotated[float | None, option("Adam's first rate.", "RATE")] = None
    select: Annotated[
        Text, option("The epoch to keep: last, val, or test (marked as such).", "HOW")
    ] = None
    precision: Annotated[Text, option("auto, float32 or bfloat16.", "NAME")] = None
    changes: Annotated[
        list[str] | None, option("Any other setting. May be repeated.", "NAME=VALUE", "--set")
    ] = None
    config: Annotated[Path | None, option("Settings in TOML; options win.", "FILE")] = None
    init: Annotated[Text, option("Fine-tune this run, checkpoint or release.", "DETECTOR")] = None
    manifest: Annotated[Path | None, option("A CSV of video,label for own videos.", "FILE")] = None
    benchmark: Annotated[Text, option("xd-violence (the default) or ucf-crime.", "NAME")] = None
    protocol: Annotated[Text, option("official (the default), vadclip or lavad.", "NAME")] = None
    annotations: Annotated[Path | None, option("Your own test videos' labels.", "FILE")] = None
    fps: Fps = None
    stride: Stride = None
    segments: Segments = False
    partial: Partial = False
    store: Annotated[Path | None, option("Where to pack features, if not the cache.", "DIR")] = None
    device: Device = None
    workers: Annotated[int, option("Runs at once, in local processes.", "N")] = 1
    cluster: Cluster = None
    overwrite: Annotated[bool, option("Replace runs that are there.", None, "--overwrite")] = False

    def keywords(self) -> dict[str, Any]:
        from xdeval.training.recipes import Recipe

        given = {k: v for k, v in vars(self).items() if v is not None and v is not False}
        given |= time_grid(self.stride, given.pop("segments", False))
        for change in given.pop("changes", ()):
            name, equals, value = (part.strip() for part in change.partition("="))
            if not equals:
                raise InputError(f"--set {change}: give a recipe's setting, as in dropout=0.5")
            setting = choose("setting", name.replace("-", "_"), Recipe.__dataclass_fields__)
            given[setting.name] = value
        return given
