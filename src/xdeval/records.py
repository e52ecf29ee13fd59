"""What every result has in common."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np


class Result:
    """The base of a frozen dataclass."""

    def to_dict(self) -> dict[str, Any]:
        """The object that --json prints."""
        return asdict(self, dict_factory=_plain)  # type: ignore[call-overload, no-any-return]


def _plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {
        name: str(v) if isinstance(v, Path) else v.tolist() if isinstance(v, np.ndarray) else v
        for name, v in fields
    }
