from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli.options import Json, option
from xdeval.cli.output import announce, print_json, protect_inputs, tell, terminal_text
from xdeval.cli.progress import progress_bar
from xdeval.cli.video_options import Alarms, Networks, Scoring, VideoPaths


def detect(
    videos: VideoPaths,
    scoring: Scoring,
    alarms: Alarms,
    networks: Networks,
    out: Annotated[
        list[Path] | None,
        option("Also write a .json, .csv, .vtt, .html or .npz file. May be repeated.", "FILE"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the violent events in videos.

    Crops and precision default to the detector's own. The exit status is 1 if any video was
    damaged or could not be read.

    Example: xdeval detect film.mp4 --out events.html --out film.vtt
    """
    from xdeval.video.exports import check_output, save_findings
    from xdeval.video.findings import detect_all
    from xdeval.video.recording import find_videos

    paths, rule = find_videos(videos), alarms.rule
    for path in out or ():
        check_output(path, paths)
        protect_inputs(path, [*paths, scoring.detector])
    with progress_bar("Detecting") as progress:
        detector = networks.load(**vars(scoring))
        found = detect_all(detector, paths, rule, progress=progress)
    tell("note", (f"{each.video}: {note}" for each in found.videos for note in each.notes))
    tell("error", found.errors)
    if as_json:
        print_json(found.to_dict())
    elif found.videos:
        typer.echo(terminal_text(found.table(quiet_videos=True)), nl=False)
    for path in out or () if found.videos else ():
        save_findings(found, path)
        announce(path)
    if found.errors or any(each.damaged for each in found.videos):
        raise typer.Exit(1)
