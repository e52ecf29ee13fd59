from xdeval.cli.output import Output


def reproduce(output: Output) -> None:
    """Measure the public score sets, beside their published figures.

    Example: xdeval reproduce
    """
    from xdeval.evaluation import reproduce as public
    from xdeval.report.tables.reproduction import reproduction_table

    rows = list(public.reproduce())
    output.show({"results": [row.to_dict() for row in rows]}, reproduction_table(rows))
