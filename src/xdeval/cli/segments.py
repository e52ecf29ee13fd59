from typing import Annotated

from xdeval.cli.options import Reading, ScoresPath, option
from xdeval.cli.output import Output, protect_inputs


def segments(
    scores: ScoresPath,
    output: Output,
    reading: Reading,
    classes: Annotated[
        str | None, option("The class of each column (A,B1,B2,B4,B5,B6,G by default).", "NAMES")
    ] = None,
) -> None:
    """Segment mAP, as VadCLIP computes it, from a score for each class.

    Example: xdeval segments class_scores.npz
    """
    from xdeval.evaluation.segments import segment_map
    from xdeval.report.tables.segments import segments_table

    protect_inputs(output.out, [scores, reading.annotations, reading.list_file])
    names = [name.strip() for name in classes.split(",")] if classes else None
    result = segment_map(scores, classes=names, **reading.keywords)
    output.show(result.to_dict(), segments_table(result))
