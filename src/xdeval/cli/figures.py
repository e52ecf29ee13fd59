"""The commands that draw figures and pages."""

from pathlib import Path
from typing import Annotated

from xdeval.cli import systems
from xdeval.cli.options import (
    Intervals,
    Json,
    Published,
    ScoreOptions,
    SystemArguments,
    Traits,
    option,
)
from xdeval.cli.output import announce_file
from xdeval.files import write_text


def report(
    arguments: SystemArguments,
    reading: ScoreOptions,
    traits: Traits,
    intervals: Intervals,
    out: Annotated[Path, option("The page to write.", "FILE")] = Path("report.html"),
    published: Published = False,
    as_json: Json = False,
) -> None:
    """Write one HTML page with the verdict, curves, breakdowns and every video.

    Example: xdeval report base.npy ours.npz --out report.html
    """
    from xdeval.evaluation.compare import compare_systems
    from xdeval.report.html import report_page

    loaded = systems.load(arguments, reading, traits, out)
    resampling = intervals.over(loaded[0].benchmark)
    comparison = compare_systems(loaded, resampling)
    write_text(out, report_page(loaded, comparison, resampling, published=published))
    announce_file(out, as_json, **comparison.to_dict())


FigurePath = Annotated[Path, option("A .pdf, .svg or .png file.", "FILE")]


def curves(
    arguments: SystemArguments,
    reading: ScoreOptions,
    traits: Traits,
    out: FigurePath = Path("curves.pdf"),
    as_json: Json = False,
) -> None:
    """Precision-recall curves.

    Example: xdeval plot curves base.npy ours.npz --out curves.pdf
    """
    from xdeval.report import plots

    plots.save_figure(plots.precision_recall(systems.load(arguments, reading, traits)), out)
    announce_file(out, as_json)


def classes(
    arguments: SystemArguments,
    reading: ScoreOptions,
    traits: Traits,
    intervals: Intervals,
    out: FigurePath = Path("classes.pdf"),
    as_json: Json = False,
) -> None:
    """AP for each class, as bars with intervals.

    Example: xdeval plot classes base.npy ours.npz --out classes.svg
    """
    from xdeval.evaluation.breakdown import CLASS, measure_slices
    from xdeval.report import plots

    loaded = systems.load(arguments, reading, traits)
    resampling = intervals.over(loaded[0].benchmark)
    figures = [measure_slices(system, resampling, [CLASS]) for system in loaded]
    plots.save_figure(plots.class_bars([system.setting for system in loaded], figures), out)
    announce_file(out, as_json)


def timeline(
    arguments: SystemArguments,
    video: Annotated[str, option("A video's id, or a part of it that no other id has.", "ID")],
    reading: ScoreOptions,
    traits: Traits,
    out: FigurePath = Path("timeline.pdf"),
    as_json: Json = False,
) -> None:
    """One video's scores over its labels.

    Example: xdeval plot timeline base.npy ours.npz --video S-7rRLrxnVQ --out video.png
    """
    from xdeval.align.names import find_video
    from xdeval.report import plots

    loaded = systems.load(arguments, reading, traits)
    plots.save_figure(plots.timeline(loaded, find_video(video, loaded[0].benchmark.ids)), out)
    announce_file(out, as_json)
