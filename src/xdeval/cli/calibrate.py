from typing import Annotated

import typer

from xdeval.cli.options import Json, option
from xdeval.cli.output import print_json, tell
from xdeval.cli.progress import progress_bar
from xdeval.cli.video_options import Networks, Scoring, VideoPaths


def calibrate(
    videos: VideoPaths,
    scoring: Scoring,
    networks: Networks,
    budget: Annotated[float, option("Find the threshold for this many alarms an hour.", "RATE")],
    as_json: Json = False,
) -> None:
    """Set the threshold from footage with no violence, for a budget of false alarms.

    It needs 3 / RATE hours of footage. For `xdeval stream`, add --mode online.

    Example: xdeval calibrate normal-footage --budget 2 --mode online
    """
    from xdeval.video import calibrate_threshold

    with progress_bar("Calibrating") as progress:
        detector = networks.load(**vars(scoring))
        result = calibrate_threshold(detector, videos, budget=budget, progress=progress)
    tell("note", result.notes)
    if as_json:
        print_json({"detector": detector.detector.name, "mode": detector.mode} | result.to_dict())
        return
    commands = "detect or stream" if detector.warm_up else "detect"
    typer.echo(
        f"Threshold     {result.threshold!r}\n"
        f"Footage       {60 * result.hours:,.1f} minutes, scored {detector.mode}\n"
        f"False alarms  {result.false_alarms:,}, or {result.false_alarms_per_hour:.2f} an hour "
        f"(95% upper bound {result.upper_per_hour:.2f})\n"
        f"Time flagged  {result.time_flagged:.2f}%\n\n"
        f"Give --threshold {result.threshold!r} to {commands}, with the options used here.\n"
        "It was fitted to this footage, so expect a little more on new footage."
    )
