"""Which field of a table or a record holds the scores."""

import re
from collections.abc import Sequence

from xdeval.errors import InputError, listing
from xdeval.tabular.columns import column_name

_SCORE_WORD = re.compile(
    r"(^|_)(scores?|preds?|predictions?|probs?|proba|probability|probabilities|logits?|confidence)"
    r"(_|\d|$)"
)
_LABEL_WORD = re.compile(r"(^|_)(gt|labels?|targets?|truth|true|class|y)$|^(gt|true)_")


def is_score_name(name: str) -> bool:
    return bool(_SCORE_WORD.search(name))


def choose_score_column(names: Sequence[str], wanted: str | None) -> str:
    """Pick among the names that have no other role. Two likely ones are never guessed between."""
    if wanted is not None:
        found = [name for name in names if column_name(name) == column_name(wanted)]
    else:
        unlabelled = [name for name in names if name and not _LABEL_WORD.search(column_name(name))]
        found = [name for name in unlabelled if is_score_name(column_name(name))] or unlabelled
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"any of {listing(found)} could hold the scores; choose with --column")
    raise InputError(
        f"has no {wanted or 'score'} column among {listing(filter(None, names), 10) or 'the rest'}"
        "; name one `score`, or choose with --column"
    )
