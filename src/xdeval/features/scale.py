"""The size of a stream's values. A network scores features of another size without complaint."""

from collections.abc import Iterable

import numpy as np

from xdeval.arrays import Array

Range = tuple[float, float]
"""The least and the greatest scale that a detector accepts."""

TOLERATED_FACTOR = 5
_ROWS_MEASURED = 32


def scale_of(stream: Array) -> float:
    """The root mean square of a typical row. Rows of zeros, as for silence, do not count."""
    rows = stream[0, :: -(-stream.shape[1] // _ROWS_MEASURED)]
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float) / rows.shape[1])
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[len(sizes) // 2]) if len(sizes) else 0.0


def range_around(scales: Iterable[float]) -> Range:
    seen = list(scales)
    return min(seen) / TOLERATED_FACTOR, max(seen) * TOLERATED_FACTOR


# Measured on XD-Violence's own I3D and VGGish files.
OFFICIAL_SCALES = {"rgb": range_around([0.25]), "audio": range_around([0.25])}


def scale_fault(scale: float, accepted: Range, detector: str) -> str | None:
    low, high = accepted
    if scale == 0 or low <= scale <= high:
        return None
    cause = "normalised" if scale < low else "quantised to 0 to 255, as VGGish's often are"
    return (
        f"has values of about {scale:.3g}, and {detector} can score only {low:.3g} to {high:.3g}. "
        f"They may have been {cause}. Use features that were made as the training features "
        "were, or train a detector on these"
    )
