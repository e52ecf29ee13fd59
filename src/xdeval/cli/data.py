from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli.options import Json, option
from xdeval.cli.output import print_json


def fetch(
    to: Annotated[Path | None, option("Write a folder to use as XDEVAL_MIRROR.", "DIR")] = None,
    everything: Annotated[
        bool, option("Also the public score sets and released checkpoints.", None, "--all")
    ] = False,
    video: Annotated[
        bool, option("Also the I3D, VGGish and C3D weights that extract uses.", None, "--video")
    ] = False,
    as_json: Json = False,
) -> None:
    """Download the pinned labels into the cache, or into a mirror folder.

    Example: xdeval data fetch --to /data/xdeval-mirror
    """
    from xdeval import assets
    from xdeval.benchmark.catalog import DATASETS
    from xdeval.detectors.released import RELEASES
    from xdeval.evaluation.reproduce import PUBLIC_SCORES

    wanted = [asset for dataset in DATASETS.values() for asset in dataset.assets]
    if everything:
        wanted += [scores.asset for scores in PUBLIC_SCORES]
        wanted += [release.checkpoint for release in RELEASES.values()]
    if video:
        from xdeval.video.weights import OFFICIAL

        wanted += [official.weights for official in OFFICIAL.values()]
    files = []
    for asset in wanted:
        if to:
            assets.copy_to_mirror(asset, to)
        files.append(str(to / asset.location if to else assets.fetch(asset)))
        typer.echo(files[-1], err=as_json)
    if as_json:
        print_json({"files": files})
    if to:
        typer.echo(f"Where there is no network, set XDEVAL_MIRROR to a copy of {to}", err=True)
