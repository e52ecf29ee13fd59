from pathlib import Path
from typing import Annotated

from xdeval.cli import systems
from xdeval.cli.options import Describing, Intervals, Json, Reading, SystemArguments, option
from xdeval.cli.output import announce_file

FigurePath = Annotated[Path, option("A .pdf, .svg or .png file.", "FILE")]


def curves(
    arguments: SystemArguments,
    reading: Reading,
    describing: Describing,
    out: FigurePath = Path("curves.pdf"),
    as_json: Json = False,
) -> None:
    """Precision-recall curves.

    Example: xdeval plot curves base.npy ours.npz --out curves.pdf
    """
    from xdeval.report import plots

    plots.save_figure(plots.precision_recall(systems.load(arguments, reading, describing)), out)
    announce_file(out, as_json)


def classes(
    arguments: SystemArguments,
    reading: Reading,
    describing: Describing,
    intervals: Intervals,
    out: FigurePath = Path("classes.pdf"),
    as_json: Json = False,
) -> None:
    """AP for each class, as bars with intervals.

    Example: xdeval plot classes base.npy ours.npz --out classes.svg
    """
    from xdeval.evaluation.breakdown import CLASS, measure_slices
    from xdeval.report import plots

    loaded = systems.load(arguments, reading, describing)
    resampling = intervals.over(loaded[0].benchmark)
    figures = [measure_slices(system, resampling, [CLASS]) for system in loaded]
    plots.save_figure(plots.class_bars([system.setting for system in loaded], figures), out)
    announce_file(out, as_json)


def timeline(
    arguments: SystemArguments,
    video: Annotated[str, option("A video's id, or a part of it that no other id has.", "ID")],
    reading: Reading,
    describing: Describing,
    out: FigurePath = Path("timeline.pdf"),
    as_json: Json = False,
) -> None:
    """One video's scores over its labels.

    Example: xdeval plot timeline base.npy ours.npz --video S-7rRLrxnVQ --out video.png
    """
    from xdeval.report import plots
    from xdeval.scores.joining import find_video

    loaded = systems.load(arguments, reading, describing)
    plots.save_figure(plots.timeline(loaded, find_video(video, loaded[0].benchmark.ids)), out)
    announce_file(out, as_json)
