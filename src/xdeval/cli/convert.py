from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli import systems
from xdeval.cli.options import Describing, Json, Reading, ScoresPath
from xdeval.cli.output import announce_file
from xdeval.errors import InputError, counted


def convert(
    scores: ScoresPath,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .npz file to write.")],
    reading: Reading,
    describing: Describing,
    as_json: Json = False,
) -> None:
    """Save scores in xdeval's own format: an .npz keyed by video id.

    Example: xdeval convert flat.npy scores.npz --list rgb_test.list --mode offline
    """
    from xdeval.scores import save_scores

    if out.suffix.lower() != ".npz":
        raise InputError(f"{out}: the format is .npz; end the name with that")
    if reading.smooth:
        raise InputError("convert keeps scores as they were saved; give --smooth to eval instead")
    aligned, *others = systems.load([str(scores)], reading, describing, out)[0].runs
    if others:
        raise InputError(f"{scores}: holds several runs; convert one seed's folder")
    save_scores(aligned.score_set, out)
    videos, whole = len(aligned.benchmark.ids), aligned.benchmark.subset_of
    subset = f" (a SUBSET of {whole:,})" if whole else ""
    alignment, notes = aligned.describe(), aligned.notes
    detail = "\n".join([f": {counted(videos, 'video')}{subset}; {alignment}", *notes])
    announce_file(
        out, as_json, detail, videos=videos, subset_of=whole, alignment=alignment, notes=notes
    )
