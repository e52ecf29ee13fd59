"""The names of feature streams, their usual widths, and the folders that hold them."""

import re
from collections.abc import Sequence

from xdeval.benchmark.ids import join_key
from xdeval.errors import InputError

OFFICIAL_WIDTHS = {"rgb": 1024, "flow": 1024, "audio": 128, "c3d": 4096}

# RGBTest, all_rgbs, vggish-features, XDTestClipFeatures and so on, after join_key.
_KNOWN_FOLDER = re.compile(
    r"(?:xd|ucf|all|i3d|test|train)*(rgb|flow|vggish|audio|c3d|clip)(?:s|test|train|feature|feat)*"
)
_SPLIT_FOLDERS = ("train", "test", "val")
_STREAM = re.compile(r"([\w-]+)(?::([1-9]\d{0,5}))?")


def canonical(name: str) -> str:
    return "audio" if name.lower() == "vggish" else name.lower()


def stream_of_folder(root: Sequence[str], below: Sequence[str]) -> str:
    """The first known name from the given folder down, or else its first subfolder's name."""
    own, inner = ([p for p in parts if p.lower() not in _SPLIT_FOLDERS] for parts in (root, below))
    for name in (*own[-1:], *inner):
        if known := _KNOWN_FOLDER.fullmatch(join_key(name)):
            return canonical(known[1])
    return canonical((*inner, *own[-1:], "features")[0])


def parse_streams(text: str) -> dict[str, int]:
    """`rgb,audio` or `clip:512,audio` as names and widths, in order."""
    widths = {}
    for part in text.split(","):
        match = _STREAM.fullmatch(part.strip())
        name = canonical(match[1]) if match else ""
        if not match or name in widths or not (match[2] or name in OFFICIAL_WIDTHS):
            raise InputError(
                f"cannot use the stream {part!r}; list each once, as one of "
                f"{', '.join(OFFICIAL_WIDTHS)} or as NAME:WIDTH"
            )
        widths[name] = int(match[2] or OFFICIAL_WIDTHS[name])
    return widths
