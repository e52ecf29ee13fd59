from pathlib import Path
from typing import Annotated

from xdeval.cli.options import AnnotationsFile, BenchmarkName, Fps, Json, ProtocolName, option
from xdeval.cli.output import announce_file, protect_inputs
from xdeval.files import atomic_write


def labels(
    out: Annotated[Path, option("The .npy file to write.", "FILE")] = Path("gt.npy"),
    benchmark: BenchmarkName = "xd-violence",
    protocol: ProtocolName = "official",
    annotations: AnnotationsFile = None,
    fps: Fps = None,
    as_json: Json = False,
) -> None:
    """Write the label of every frame, as the field's gt.npy.

    Example: xdeval labels --out gt.npy --protocol vadclip
    """
    import numpy as np

    from xdeval.benchmark import load_benchmark

    protect_inputs(out, [annotations])
    loaded = load_benchmark(benchmark, protocol=protocol, annotations=annotations, fps=fps)
    vector = loaded.frame_labels()
    with atomic_write(out) as file:
        np.save(file, vector)
    frames, violent = len(vector), int(np.count_nonzero(vector))
    detail = f": {frames:,} frames, {violent:,} violent"
    announce_file(out, as_json, detail, frames=frames, positive_frames=violent)
