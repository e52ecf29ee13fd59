import json
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from xdeval.cli.options import option
from xdeval.cli.video_options import Alarms, DetectorOption, Networks


def stream(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file, a device or an address.")
    ],
    alarms: Alarms,
    networks: Networks,
    detector: DetectorOption = "hlnet",
    scores: Annotated[bool, option("Also print each snippet's score.", None, "--scores")] = False,
    timeout: Annotated[float, option("Reconnect after this long with no picture.", "SECONDS")] = 10,
    reconnects: Annotated[
        int | None, option("Give up after this many failed attempts in a row.", "N")
    ] = None,
    input_format: Annotated[
        str | None, option("FFmpeg's name for the kind of device, such as dshow.", "NAME")
    ] = None,
    as_json: Annotated[bool, option("The output is always JSON lines.", None, "--json")] = False,
) -> None:
    """Watch a camera or a file, and print a JSON line as each event starts and ends.

    The exit status is 1 if a file was damaged.

    Example: xdeval stream rtsp://camera.local/live --crops 1 --threshold 0.8
    """
    from xdeval.video import Connection, watch

    rule, connection, damaged = alarms.rule, Connection(input_format, timeout, reconnects), False
    notices = watch(source, networks.load(detector, "online"), rule, connection=connection)
    try:
        for notice in notices:
            damaged |= notice["type"] == "damaged"
            if scores or notice["type"] != "score":
                _show(notice)
    except KeyboardInterrupt as interrupt:
        _show(notices.throw(interrupt))  # It may have come between notices, with an event open.
        raise
    finally:
        notices.close()
    if damaged:
        raise typer.Exit(1)


def _show(notice: dict[str, Any]) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    typer.echo(json.dumps(notice | {"reported_at": now}))
