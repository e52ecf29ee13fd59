"""JSON, in and out: documents that are read strictly, and results that print as objects."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import describe_wrong_content
from xdeval.errors import InputError, first_repeat
from xdeval.files import open_text


class Result:
    """The base of a frozen dataclass."""

    def to_dict(self) -> dict[str, Any]:
        """The object that the matching command prints as JSON."""
        return asdict(self, dict_factory=_plain)  # type: ignore[call-overload, no-any-return]


def _plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {
        name: str(v) if isinstance(v, Path) else v.tolist() if isinstance(v, np.ndarray) else v
        for name, v in fields
    }


def load_json(path: Path) -> Any:
    with open_text(path) as text:
        return parse_json(text.read())


def parse_json(text: str, lines_above: int = 0) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        if not text or text.lstrip().startswith(("<", "version ")):
            raise InputError(describe_wrong_content(text[:200].encode(), "a JSON")) from None
        remedy = "name it .jsonl if it is JSON Lines" if "Extra" in error.msg else "save it again"
        raise InputError(
            f"line {lines_above + error.lineno} is cut off or not JSON ({error.msg}); {remedy}"
        ) from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError("nests too deeply or has an endless number; check the file") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise InputError(f"{first_repeat(key for key, _ in pairs)} appears twice; keep one")
    return content


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
