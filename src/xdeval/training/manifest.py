"""A manifest: the video-level labels of the user's own videos."""

from pathlib import Path

from xdeval.benchmark.ids import join_key, video_name
from xdeval.errors import InputError, choose, listing, naming
from xdeval.tabular import VIDEO_COLUMN, find_column, find_table, parse_number

_LABEL_COLUMN = ("label|violent|is_violent|violence", "class|category|target|y")
_NO = {"normal", "a", "0", "none", "nonviolent", "nonviolence"}
_NO |= {"no", "n", "false", "f", "negative", "notviolent", "nonfight", "safe"}
_YES = {"1", "yes", "y", "true", "t", "positive"}
_UNSURE = {"na", "nan", "inf", "unknown", "unsure", "unlabelled", "unlabeled", "tbd"}


def read_manifest(path: Path) -> tuple[dict[str, bool], dict[str, bool]]:
    """Whether each video is violent: the training videos, and those whose split is `test`."""
    with naming(path):
        table = find_table(
            path,
            lambda names: (
                None not in (find_column(names, c) for c in (VIDEO_COLUMN, _LABEL_COLUMN))
            ),
        )
        if table is None:
            raise InputError("needs a header with the columns video and label; add one")
        places = [find_column(table.names, c) for c in (VIDEO_COLUMN, _LABEL_COLUMN, ("split",))]
        rows: dict[str, tuple[str, str, str]] = {}
        for number, cells in table.rows():
            name, label, split = ("" if place is None else cells[place] for place in places)
            row = (video_name(name), _label_word(label), split.casefold() or "train")
            with naming(f"line {number}"):
                choose("split", row[2], dict.fromkeys(["train", "test"]))
                if not (join_key(name) and row[1]) or label.startswith("-"):
                    raise InputError(f"{name} needs a name, and a label such as 0 or 1")
                if rows.setdefault(join_key(row[0]), row) is not row:
                    raise InputError(f"{name} is listed twice; keep one line")
        words = {label for _, label, _ in rows.values()}
        others = words - _NO - _YES
        names_classes = words & _NO and not words & _YES
        if unclear := {w for w in others if not names_classes or w in _UNSURE or w[0].isdigit()}:
            raise InputError(
                f"cannot tell whether {listing(sorted(unclear))} is violent; "
                "label videos 0 and 1, or `normal` and a class name"
            )
    train, test = (
        {video: label not in _NO for video, label, split in sorted(rows.values()) if split == part}
        for part in ("train", "test")
    )
    return train, test


def _label_word(cell: str) -> str:
    try:
        return f"{parse_number(cell):g}"
    except InputError:
        return join_key(cell)
