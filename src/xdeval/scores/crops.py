"""Reduce each video's arrays to one score per moment, by averaging over crops."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from xdeval.arrays import Array
from xdeval.errors import InputError

CROP_COUNTS = (5, 10)


def average_crop_axis(arrays: Mapping[str, Array]) -> tuple[dict[str, Array], int]:
    """One row a video, and the number of crops. The axis is decided once for all videos."""
    if all(array.size == max(array.shape, default=1) for array in arrays.values()):
        return {name: array.reshape(-1) for name, array in arrays.items()}, 1
    shapes = [array.shape for array in arrays.values()]
    axes = []
    if len(set(map(len, shapes))) == 1:
        sizes = [set(column) for column in zip(*shapes, strict=True)]
        if sum(size != {1} for size in sizes) == 2:
            axes = [axis for axis, size in enumerate(sizes) if size in ({5}, {10})]
    if len(axes) != 1:
        name = _odd_one_out(arrays)
        raise InputError(
            f"{name} has shape {arrays[name].shape}. Expected one score a row, or the same axis "
            "of 5 or 10 crops in every video; per-class scores are for `xdeval segments`"
        )
    averaged = {name: a.mean(axes[0], dtype=float).reshape(-1) for name, a in arrays.items()}
    return averaged, shapes[0][axes[0]]


def average_crop_files(crops: Mapping[str, Sequence[Array]]) -> tuple[dict[str, Array], int]:
    """Average videos that came as one array a crop."""
    usual = Counter(map(len, crops.values())).most_common(1)[0][0]
    for name, arrays in crops.items():
        if len(arrays) != usual:
            raise InputError(
                f"{name} has {len(arrays)} crops and most videos have {usual}; save them all"
            )
        if usual not in (1, *CROP_COUNTS):
            raise InputError(f"{name} appears {usual} times; keep one, or save 5 or 10 crops")
        if len({array.shape for array in arrays}) > 1:
            raise InputError(f"the crops of {name} differ in length; save them again")
    return {
        name: np.mean(arrays, axis=0, dtype=float) if usual > 1 else arrays[0]
        for name, arrays in crops.items()
    }, usual


def _odd_one_out(arrays: Mapping[str, Array]) -> str:
    def kind(array: Array) -> tuple[int, bool]:
        return array.ndim, any(size in CROP_COUNTS for size in array.shape) and array.ndim > 1

    kinds = Counter(map(kind, arrays.values()))
    if all(not has_crops for _, has_crops in kinds):
        return next(name for name, a in arrays.items() if a.size != max(a.shape, default=1))
    return min(arrays, key=lambda name: kinds[kind(arrays[name])])
