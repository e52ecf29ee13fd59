from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from xdeval.cli.model_options import StreamList, Videos
from xdeval.cli.options import Json
from xdeval.cli.output import print_json
from xdeval.cli.progress import progress_bar
from xdeval.errors import counted

if TYPE_CHECKING:
    from xdeval.features.check import StreamSummary


def check(
    folders: Annotated[list[str], typer.Argument(metavar="[NAME=]DIR...", help="Feature folders.")],
    videos: Videos,
    streams: StreamList = None,
    as_json: Json = False,
) -> None:
    """Read every feature file, and list all that is missing or damaged.

    The exit status is 1 if anything is.

    Example: xdeval data check xd-features
    """
    from xdeval.features import check_features, parse_streams
    from xdeval.report.table import printable

    with progress_bar("Reading") as progress:
        result = check_features(
            folders,
            streams=parse_streams(streams) if streams else None,
            progress=progress,
            **videos.keywords(),
        )
    problems = result.problems
    if as_json:
        print_json(result.to_dict())
    else:
        kinds = Counter(problem.kind for problem in problems)
        tally = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        has_test_videos = any(stream.videos["test"] for stream in result.streams)
        lines = [
            *(f"{problem.kind}: {problem}" for problem in problems),
            *([""] if problems else []),
            *map(_describe, result.streams),
            *([] if has_test_videos else ["No test video, so no frame count was checked."]),
            f"{counted(len(problems), 'problem')}: {tally}." if problems else "No problems.",
        ]
        typer.echo("\n".join(map(printable, lines)))
    if problems:
        raise typer.Exit(1)


def _describe(stream: "StreamSummary") -> str:
    groups = [counted(count, f"{group} video") for group, count in stream.videos.items() if count]
    widths, crops = ("/".join(map(str, sizes)) or "?" for sizes in (stream.widths, stream.crops))
    noun = "crop" if crops == "1" else "crops"
    return (
        f"{stream.name}: {', '.join(groups)}; {counted(stream.rows, 'row')}, {widths} wide, "
        f"{crops} {noun}"
    )
