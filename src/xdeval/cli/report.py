from pathlib import Path
from typing import Annotated

from xdeval.cli import systems
from xdeval.cli.options import (
    Describing,
    Intervals,
    Json,
    Published,
    Reading,
    SystemArguments,
    option,
)
from xdeval.cli.output import announce_file
from xdeval.files import write_text


def report(
    arguments: SystemArguments,
    reading: Reading,
    describing: Describing,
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

    loaded = systems.load(arguments, reading, describing, out)
    resampling = intervals.over(loaded[0].benchmark)
    comparison = compare_systems(loaded, resampling)
    write_text(out, report_page(loaded, comparison, resampling, published=published))
    announce_file(out, as_json, **comparison.to_dict())
