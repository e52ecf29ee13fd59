from pathlib import Path
from typing import Annotated

from xdeval.cli.options import AnnotationsFile, BenchmarkName, ProtocolName, option
from xdeval.cli.output import announce, protect_inputs
from xdeval.files import atomic_write


def labels(
    out: Annotated[Path, option("The .npy file to write.", "FILE")] = Path("gt.npy"),
    benchmark: BenchmarkName = "xd-violence",
    protocol: ProtocolName = "official",
    annotations: AnnotationsFile = None,
) -> None:
    """Write the label of every frame, as the field's gt.npy.

    Example: xdeval labels --out gt.npy --protocol vadclip
    """
    import numpy as np

    from xdeval.benchmark import load_benchmark

    protect_inputs(out, [annotations])
    vector = load_benchmark(benchmark, protocol=protocol, annotations=annotations).frame_labels()
    with atomic_write(out) as file:
        np.save(file, vector)
    announce(out, f": {len(vector):,} frames, {np.count_nonzero(vector):,} violent")
