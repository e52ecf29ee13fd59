import shlex
from pathlib import Path
from typing import Annotated

import typer

from xdeval.cli.options import Json, option
from xdeval.cli.output import announce, json_text, terminal_text
from xdeval.files import write_text


def demo(
    out: Annotated[Path, option("Where the example files go.", "DIR")] = Path("xdeval-demo"),
    as_json: Json = False,
) -> None:
    """Evaluate synthetic detectors on a synthetic benchmark, with no download.

    Example: xdeval demo --out xdeval-demo
    """
    from xdeval.evaluation.compare import compare_systems
    from xdeval.evaluation.demo import write_demo
    from xdeval.evaluation.resampling import Resampling
    from xdeval.evaluation.systems import load_systems
    from xdeval.report.html import report_page
    from xdeval.report.tables import comparison_table
    from xdeval.report.wording import verdicts
    from xdeval.scores.options import Options

    files = write_demo(out)
    loaded = load_systems(files.systems, Options(annotations=files.annotations))
    systems = [system.described(synthetic=True) for system in loaded]
    resampling = Resampling(systems[0].benchmark)
    comparison = compare_systems(systems, resampling)
    if as_json:
        typer.echo(json_text(comparison.to_dict()), nl=False)
    else:
        again = ["compare", *files.systems.values(), "--annotations", files.annotations]
        typer.echo("These videos, labels and scores are synthetic: they only show the tool.\n")
        typer.echo("\n".join(verdicts(comparison)) + "\n")
        typer.echo(terminal_text(comparison_table(comparison, differences=False)))
        typer.echo("The files are examples of the formats. To repeat this, run:")
        typer.echo(f"  xdeval {shlex.join(map(str, again))}")
    write_text(out / "report.html", report_page(systems, resampling))
    announce(out / "report.html", "; open it in a browser")
