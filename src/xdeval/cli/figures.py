"""The commands that draw figures and pages."""

from pathlib import Path
from typing import Annotated

from xdeval.cli import systems
from xdeval.cli.options import (
    Intervals,
    Json,
    Published,
    SystemArguments,
    option,
)
from xdeval.cli.output import announce_file, protect
from xdeval.cli.systems import SystemOptions
from xdeval.files import require_writable, write_text


def report(
    arguments: SystemArguments,
    reading: SystemOptions,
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

    require_writable(out)
    loaded = systems.load(arguments, reading, out)
    resampling = intervals.over(loaded[0].benchmark)
    comparison = compare_systems(loaded, resampling)
    write_text(out, report_page(loaded, comparison, resampling, published=published))
    announce_file(out, as_json, **comparison.to_dict())


FigurePath = Annotated[Path, option("A .pdf, .svg or .png file.", "FILE")]


def curves(
    arguments: SystemArguments,
    reading: SystemOptions,
    kind: Annotated[
        str | None, option("Precision-recall or ROC; by default, the headline's.", "pr|roc")
    ] = None,
    out: FigurePath = Path("curves.pdf"),
    as_json: Json = False,
) -> None:
    """Precision-recall curves, or ROC curves where ROC AUC is the headline.

    Example: xdeval plot curves base.npy ours.npz --out curves.pdf
    """
    from xdeval.report import plots

    plots.require_figure_path(out)
    plots.save_figure(plots.curves(systems.load(arguments, reading, out), kind), out)
    announce_file(out, as_json)


def classes(
    arguments: SystemArguments,
    reading: SystemOptions,
    intervals: Intervals,
    out: FigurePath = Path("classes.pdf"),
    as_json: Json = False,
) -> None:
    """The headline metric for each class, as bars with intervals.

    Example: xdeval plot classes base.npy ours.npz --out classes.svg
    """
    from xdeval.report import plots

    plots.require_figure_path(out)
    loaded = systems.load(arguments, reading, out)
    plots.save_figure(plots.class_bars(loaded, intervals.over(loaded[0].benchmark)), out)
    announce_file(out, as_json)


def timeline(
    arguments: SystemArguments,
    video: Annotated[
        list[str], option("A video's id, or a part that no other id has. May be repeated.", "ID")
    ],
    reading: SystemOptions,
    frames: Annotated[
        Path | None, option("A folder with the videos, to show frames from them.", "DIR")
    ] = None,
    columns: Annotated[int | None, option("How many videos stand side by side.", "N")] = None,
    out: FigurePath = Path("timeline.pdf"),
    as_json: Json = False,
) -> None:
    """Scores over labels, in a panel for each video.

    Example: xdeval plot timeline base.npy ours.npz --video S-7rRLrxnVQ --out video.png
    """
    from xdeval.report import plots

    plots.require_figure_path(out)
    protect(out, [frames])
    loaded = systems.load(arguments, reading, out)
    plots.save_figure(plots.timelines(loaded, video, frames, columns), out)
    announce_file(out, as_json)
