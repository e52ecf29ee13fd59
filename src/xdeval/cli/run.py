from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli.model_options import DetectorName, PrecisionName, Running, Videos
from xdeval.cli.options import Intervals, Json, option
from xdeval.cli.output import announce, print_json, protect_inputs
from xdeval.cli.progress import progress_bar
from xdeval.errors import InputError, counted
from xdeval.files import require_writable


def run(
    detector: DetectorName,
    running: Running,
    videos: Videos,
    intervals: Intervals,
    out: Annotated[Path | None, option("Save the scores in an .npz file.", "FILE")] = None,
    precision: PrecisionName = None,
    as_json: Json = False,
) -> None:
    """Score the test videos with a detector, and evaluate the scores.

    Example: xdeval run hlnet --features xd-features --mode online --out scores.npz
    """
    from xdeval.evaluation.evaluate import evaluate_system
    from xdeval.evaluation.systems import System
    from xdeval.features.lengths import part_with
    from xdeval.harness.run import run_detector
    from xdeval.report.terminal import evaluation_summary
    from xdeval.scores import save_scores
    from xdeval.scores.options import Options

    # Whatever can be refused is refused before the long part.
    _check_output(out, detector, videos)
    settings = running.keywords | videos.keywords(detector)
    settings["precision"] = precision or "float32"
    if labels := settings["benchmark"]:
        intervals.over(labels)
    with progress_bar("Scoring") as progress:
        loaded = running.load(detector)
        scores = run_detector(loaded, running.features, progress=progress, **settings)
    if out:
        save_scores(scores, out)
        announce(out, f": {counted(len(scores.values), 'video')}")
    if labels and part_with(labels, scores.values).violent.any():
        options = Options(benchmark=labels, partial=running.partial)
        window = f" over {counted(running.window, 'snippet')}" if running.window else ""
        system = System.load(scores, options, loaded.name + window)
        result = evaluate_system(system, intervals.over(system.benchmark))
        if as_json:
            print_json(result.to_dict())
        else:
            typer.echo(evaluation_summary(result), nl=False)
        return
    if not out:
        raise InputError("none of these videos is violent, so AP is undefined; add --out FILE")
    if labels:
        typer.echo("None of these videos is violent, so there is no AP.", err=True)
    if as_json:
        print_json({"out": str(out), "videos": len(scores.values)})


def _check_output(out: Path | None, detector: str, videos: Videos) -> None:
    if out is None:
        if videos.split == "all":
            raise InputError(
                "--split all only scores the videos; add --out FILE to keep the scores"
            )
        return
    if out.suffix.lower() != ".npz":
        raise InputError(f"{out}: scores are saved as .npz; end the name with that")
    protect_inputs(out, [detector, videos.annotations])
    require_writable(out)
