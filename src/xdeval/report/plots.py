"""Figures sized for one column of a paper. The colours are Okabe and Ito's colour-blind set."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xdeval.errors import InputError, choose
from xdeval.evaluation.breakdown import Slice
from xdeval.evaluation.results import Setting
from xdeval.evaluation.systems import System
from xdeval.files import PathLike, atomic_write
from xdeval.report import wording

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
COLUMN_INCHES = 3.3

_DASHES = ("-", "--", "-.", ":")
_FORMATS: dict[str, dict[str, Any]] = {
    ".pdf": {"metadata": {"CreationDate": None}},
    ".svg": {"metadata": {"Date": None}},
    ".png": {"dpi": 300},
}
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "xdeval",
    "text.parse_math": False,
    "text.usetex": False,
}
styled = matplotlib.rc_context(_STYLE)


def new_figure(height_inches: float) -> Figure:
    return Figure(figsize=(COLUMN_INCHES, height_inches), layout="constrained")


@styled
def precision_recall(systems: Sequence[System]) -> Figure:
    figure = new_figure(2.6 + 0.15 * len(systems))
    axes = figure.subplots()
    handles, labels = [], []
    for system, colour, dashes in zip(systems, cycle(COLOURS), cycle(_DASHES)):
        curves = [run.curve() for run in system.runs]
        for curve in curves:
            (line,) = axes.plot(*curve.points(), color=colour, linestyle=dashes, linewidth=1.1)
        handles.append(line)
        labels.append(f"{_label(system.setting)}: AP {np.mean([curve.ap for curve in curves]):.2f}")
    chance = curves[0].hits[0] / curves[0].frames
    axes.axhline(chance, color="0.6", linewidth=0.6)
    axes.text(0.01, chance + 0.015, "chance", color="0.4", size=7)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    _title(axes, wording.scope(systems[0].setting))
    figure.legend(handles, labels, loc="outside lower center")
    return figure


@styled
def class_bars(settings: Sequence[Setting], classes: Sequence[Sequence[Slice]]) -> Figure:
    """`classes` holds each system's figures for each class."""
    if not classes[0]:
        raise InputError("the labels name no classes; add a class column to plot them")
    figure = new_figure(0.9 + 0.15 * len(classes) + len(classes[0]) * (0.1 + 0.11 * len(classes)))
    axes = figure.subplots()
    places, thickness = np.arange(len(classes[0])), 0.8 / len(classes)
    handles: list[Any] = []
    for number, (parts, colour) in enumerate(zip(classes, cycle(COLOURS))):
        centres = places - 0.4 + thickness * (number + 0.5)
        handles.append(axes.barh(centres, [part.ap for part in parts], thickness, color=colour))
        for centre, part in zip(centres, parts, strict=True):
            if part.ap_interval:
                axes.plot(part.ap_interval, [centre, centre], color="0.1", linewidth=0.7)
    axes.set_yticks(places, [f"{part.name} ({part.videos})" for part in classes[0]])
    axes.set(xlabel="AP on the class's videos", xlim=(0, 100), ylim=(len(places) - 0.5, -0.5))
    figure.suptitle(textwrap.fill(wording.scope(settings[0]), 55), size=7)
    labels = [_label(each) for each in settings]
    figure.legend(handles, labels, loc="outside lower center")
    return figure


@styled
def timeline(systems: Sequence[System], video: int) -> Figure:
    benchmark = systems[0].benchmark
    figure = new_figure(0.75 + 0.65 * len(systems))
    panels = figure.subplots(len(systems), sharex=True, squeeze=False)[:, 0]
    fps = benchmark.videos[video].fps
    unit, frames_per_unit = ("Seconds", fps) if fps else ("Frames", 1)
    events = benchmark.intervals[benchmark.intervals[:, 0] == video, 1:] / frames_per_unit
    for axes, system, colour in zip(panels, systems, cycle(COLOURS)):
        for start, end in events:
            axes.axvspan(start, end, color="0.87", linewidth=0)
        for run in system.runs:
            scores, edges = run.video(video)
            axes.stairs(scores, edges / frames_per_unit, baseline=None, color=colour, linewidth=0.9)
        if all(run.is_probability for run in system.runs):
            axes.set(ylim=(-0.04, 1.04), yticks=[0, 1])
        axes.set_title(_label(system.setting), loc="left", pad=2)
    panels[-1].set(xlabel=f"{unit} (shaded: violent)", xlim=(0, edges[-1] / frames_per_unit))
    figure.suptitle(textwrap.fill(benchmark.ids[video], 55), size=7)
    return figure


@styled
def training_curve(log: Sequence[Mapping[str, float]], kept_epoch: int) -> Figure:
    """The losses of each epoch, above the figure that chose the checkpoint if one did."""
    chosen_by = {"validation": "Validation AP (videos)", "test": "Test figure (chooses the epoch)"}
    losses = [name for name in log[0] if name not in ("epoch", "seconds", *chosen_by)]
    groups = {"Loss": losses} | {title: [n] for n, title in chosen_by.items() if n in log[0]}
    figure = new_figure(0.6 + 1.7 * len(groups))
    panels = figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
    epochs = [row["epoch"] for row in log]
    for axes, (title, names) in zip(panels, groups.items(), strict=True):
        for name, colour in zip(names, cycle(COLOURS)):
            axes.plot(
                epochs, [row[name] for row in log], ".-", color=colour, label=name, ms=2, lw=1
            )
        axes.axvline(kept_epoch, color="0.6", linewidth=0.6)
        axes.set_ylabel(title)
    panels[0].legend()
    panels[-1].set_xlabel(f"Epoch (kept: {kept_epoch})")
    panels[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


@styled
def to_bytes(figure: Figure, suffix: str) -> bytes:
    settings = choose("figure format", suffix.lower(), _FORMATS)
    file = io.BytesIO()
    figure.savefig(file, format=suffix[1:].lower(), **settings)
    return file.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    content = to_bytes(figure, Path(path).suffix)
    with atomic_write(path) as file:
        file.write(content)


def _label(setting: Setting) -> str:
    return textwrap.fill(wording.label(setting), 40)


def _title(axes: Axes, text: str) -> None:
    axes.set_title(textwrap.fill(text, 50))
