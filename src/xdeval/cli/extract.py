from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli.model_options import Cluster
from xdeval.cli.options import Json, option
from xdeval.cli.output import print_json, tell, terminal_text
from xdeval.cli.progress import progress_bar
from xdeval.cli.video_options import Networks, VideoPaths
from xdeval.errors import counted


def extract(
    videos: VideoPaths,
    networks: Networks,
    out: Annotated[Path, option("The folder for the features.", "DIR")],
    streams: Annotated[
        str, option("Any of rgb, flow, c3d, audio and hf:OWNER/MODEL.", "LIST")
    ] = "rgb,audio",
    compare: Annotated[
        Path | None, option("Measure the match with these official features.", "DIR")
    ] = None,
    workers: Annotated[int, option("Videos at once, in local processes.", "N")] = 1,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Extract features from videos, in the benchmark's layout.

    Five crops in float32 by default. A rerun skips what is up to date. The exit status is 1 if
    any video was damaged or could not be read.

    Example: xdeval extract videos --out features --streams rgb,audio
    """
    from xdeval.video import extract_features
    from xdeval.video.agreement import agreement_table
    from xdeval.video.plans import OFFICIAL_CROPS

    with progress_bar("Extracting") as progress:
        result = extract_features(
            videos,
            out,
            streams=streams,
            crops=OFFICIAL_CROPS if networks.crops is None else networks.crops,
            precision=networks.precision or "float32",
            device=networks.device,
            weights=networks.weight_paths,
            compare=compare,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    tell("note", (f"{each.video}: {note}" for each in result.videos for note in each.notes))
    tell("error", (each.error for each in result.videos if each.error))
    if as_json:
        print_json(result.to_dict())
    else:
        counts = Counter(each.status for each in result.videos)
        snippets = counted(sum(each.snippets for each in result.videos), "snippet")
        typer.echo(
            f"{counted(counts['extracted'], 'video')} extracted, {counts['skipped']:,} up to date, "
            f"{counts['failed']:,} failed: {snippets} of {', '.join(result.streams)} in {out}"
        )
        if result.agreement:
            typer.echo("\n" + terminal_text(agreement_table(result.agreement)), nl=False)
    if not result.complete:
        raise typer.Exit(1)
