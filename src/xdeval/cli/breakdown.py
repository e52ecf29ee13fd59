from xdeval.cli import systems
from xdeval.cli.options import Describing, Intervals, Reading, SystemArguments
from xdeval.cli.output import Output


def breakdown(
    arguments: SystemArguments,
    output: Output,
    reading: Reading,
    describing: Describing,
    intervals: Intervals,
) -> None:
    """Show where a figure comes from: by class, origin and protocol.

    Example: xdeval breakdown scores.npy
    """
    from xdeval.evaluation.breakdown import break_down
    from xdeval.report.tables.breakdown import breakdown_table

    loaded = systems.load(arguments, reading, describing, output.out)
    benchmark = loaded[0].benchmark
    resampling = intervals.over(benchmark)
    results = [break_down(system, resampling) for system in loaded]
    record = {"systems": [result.to_dict() for result in results]}
    output.show(record, breakdown_table(results, benchmark.protocol.headline))
