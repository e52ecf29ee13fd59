import typer

from xdeval.cli.options import Json
from xdeval.cli.output import print_json, terminal_text


def detectors(as_json: Json = False) -> None:
    """List the released detectors, with their source, licence and modes.

    Example: xdeval detectors
    """
    from xdeval.detectors.released import RELEASED_STREAMS, RELEASES
    from xdeval.report.table import Cell, Column, Row, Table

    if as_json:
        records = [
            {
                "name": name,
                "title": release.title,
                "modes": list(release.methods),
                "streams": RELEASED_STREAMS,
                "licence": release.licence,
                "source": release.source,
                "checkpoint": vars(release.checkpoint),
            }
            for name, release in RELEASES.items()
        ]
        print_json({"detectors": records})
        return
    streams = " and ".join(f"{name} ({width} wide)" for name, width in RELEASED_STREAMS.items())
    table = Table(
        caption=f"Released detectors. Each takes {streams}.",
        columns=[Column(title, ()) for title in ("Name", "Modes", "Licence", "Source")],
        rows=[
            Row(list(map(Cell, (name, ", ".join(row.methods), row.licence, row.source))))
            for name, row in RELEASES.items()
        ],
        notes=["Any detector also runs online with --window."],
    )
    typer.echo(terminal_text(table), nl=False)
