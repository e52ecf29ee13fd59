"""Cut a flat vector into videos, and refuse one that is in the wrong order."""

from pathlib import Path

import numpy as np

from xdeval.arrays import Array, Integers
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.grids import SEGMENTS, Grid
from xdeval.benchmark.ids import video_name
from xdeval.benchmark.order import OrderCheck
from xdeval.errors import InputError, first_repeat, naming
from xdeval.scores.crops import average_crop_axis
from xdeval.scores.joining import match_names, require_same_videos
from xdeval.tabular.columns import VIDEO_COLUMN, find_column
from xdeval.tabular.table import content_lines, find_table


def as_one_row(flat: Array, videos: int) -> tuple[Array, int]:
    """The vector, and the number of crops averaged to get it."""
    if flat.size == 0:
        raise InputError("is empty; check the code that wrote it")
    if flat.shape[:2] == (videos, SEGMENTS):
        flat = flat.reshape(videos * SEGMENTS, *flat.shape[2:])
    rows, crops = average_crop_axis({"the array": flat})
    return rows["the array"], crops


def read_list(path: Path, benchmark: Benchmark) -> Integers:
    """The official index of each video in a list file, in the file's order."""
    with naming(path):
        table = find_table(path, lambda names: find_column(names, VIDEO_COLUMN) is not None)
        if table:
            place = find_column(table.names, VIDEO_COLUMN) or 0
            lines = [cells[place] for _, cells in table.rows()]
        else:
            lines = [_path_in(line) for _, line in content_lines(path)]
        if not lines:
            raise InputError("lists no video; give one path or id a line")
        # Some lists repeat a video's line once for each crop.
        names = [line for at, line in enumerate(lines) if at == 0 or line != lines[at - 1]]
        videos = match_names(dict.fromkeys(names), benchmark.ids)
        places = {video: index for index, video in enumerate(benchmark.ids)}
        if videos.keys() - places.keys():
            require_same_videos(videos, benchmark.ids, partial=False)
        if repeated := first_repeat(names):
            raise InputError(f"lists {video_name(repeated)} twice; remove one line")
        return np.array([places[video] for video in videos])


def split_flat(
    scores: Array, benchmark: Benchmark, grid: Grid, order: Integers
) -> dict[str, Array]:
    parts = np.split(scores, np.cumsum(grid.counts[order])[:-1])
    return {benchmark.ids[index]: part for index, part in zip(order, parts, strict=True)}


def confirm_order(
    scores: Array, benchmark: Benchmark, grid: Grid, order: Integers, order_name: str
) -> bool:
    orders = {order_name: order} | benchmark.orders
    return OrderCheck.prepare(grid.counts, benchmark.violent, orders, order_name).confirm(scores)


def _path_in(line: str) -> str:
    """The file name in a line such as `my data/id__0.npy 120 1`."""
    name = line.strip().replace("\\", "/").rpartition("/")[2]
    if video_name(name) != name:  # It ends with an extension, so its spaces are its own.
        return name
    return (name.replace(",", " ").replace(";", " ").split() or [""])[0].strip('"')
