"""Column names by role, as patterns in falling preference."""

import re
from collections.abc import Iterable, Sequence

from xdeval.errors import InputError

_CLIP = "(video|vid|clip|file)"
VIDEO_COLUMN = (
    rf"{_CLIP}_?(name|path)",
    rf"{_CLIP}(_?id)?s?",
    rf"{_CLIP}_?(index|idx|no|num|number)",
    "name|path",
    "id|official_index",
    "index|idx",
)
_SECONDS = "(_?(time|s|sec|secs|second|seconds|time_s|time_sec|time_seconds))"
START_COLUMNS = {
    "frame": ("(start|begin|first)_?frames?(_idx|_index)?|frame_?(start|begin)",),
    "seconds": (f"(start|begin){_SECONDS}|(t|time)_?(start|begin)",),
    "unknown": ("start|begin|onset|from",),
}
END_COLUMNS = {
    "frame": ("(end|stop|last)_?frames?(_idx|_index)?|frame_?(end|stop)",),
    "seconds": (f"(end|stop){_SECONDS}|(t|time)_?(end|stop)",),
    "unknown": ("end|stop|to",),
}
UNCLEAR_SPAN_UNIT = (
    "its start and end could be frames or seconds; name the columns "
    "start_frame and end_frame, or start_seconds and end_seconds"
)


def column_name(text: str) -> str:
    """`Start Frame`, `startFrame` and `START_FRAME` are one name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)
    return re.sub(r"[\W_]+", "_", spaced).strip("_").casefold()


def find_column(names: Sequence[str], patterns: Iterable[str]) -> int | None:
    for pattern in patterns:
        found = [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]
        if len(found) > 1 and names[found[0]] == names[found[1]]:
            raise InputError(f"has two columns named {names[found[0]]!r}; rename or remove one")
        if found:
            return found[0]
    return None


def find_span_columns(names: Sequence[str]) -> tuple[str, int, int] | None:
    """The unit of a start and an end column, and their places."""
    for unit in START_COLUMNS:
        start, end = find_column(names, START_COLUMNS[unit]), find_column(names, END_COLUMNS[unit])
        if start is not None and end is not None:
            return unit, start, end
    return None
