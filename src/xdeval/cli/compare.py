from xdeval.cli import systems
from xdeval.cli.options import Describing, Intervals, Published, Reading, SystemArguments
from xdeval.cli.output import Output


def compare(
    arguments: SystemArguments,
    output: Output,
    reading: Reading,
    describing: Describing,
    intervals: Intervals,
    published: Published = False,
) -> None:
    """Test whether each system differs from the first, and make the table.

    Example: xdeval compare base.npy 'ours=runs/seed*.npz' --out table.tex
    """
    from xdeval.evaluation.compare import compare_systems
    from xdeval.report.table import printable
    from xdeval.report.tables.comparison import comparison_table
    from xdeval.report.wording import verdicts

    loaded = systems.load(arguments, reading, describing, output.out)
    comparison = compare_systems(loaded, intervals.over(loaded[0].benchmark))
    table = comparison_table(comparison, published=published, differences=output.form != "terminal")
    preface = "".join(f"{printable(verdict)}\n" for verdict in verdicts(comparison))
    output.show(comparison.to_dict(), table, preface=preface and f"{preface}\n")
