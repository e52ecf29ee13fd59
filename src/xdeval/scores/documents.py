"""Scores in nested lists and dictionaries: JSON, JSON Lines, and Python objects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import Array, as_numbers
from xdeval.errors import InputError, naming
from xdeval.files import open_text
from xdeval.records import load_json, parse_json
from xdeval.scores.score_set import FLAT, Places, ScoreSet, named_arrays
from xdeval.scores.tables import Roles, choose_score_column
from xdeval.tabular import VIDEO_COLUMN, column_name, find_column

_RECORDS_AT_ONCE = 4096


def read_json(path: Path, column: str | None = None) -> ScoreSet:
    return from_document(load_json(path), column)


def read_json_lines(path: Path, column: str | None = None) -> ScoreSet:
    with open_text(path) as text:
        records = (parse_json(line, number) for number, line in enumerate(text) if line.strip())
        head = list(islice(records, 1))
        if head and isinstance(head[0], dict):
            return _from_records(head[0], chain(head, records), column)
        return from_document([*head, *records], column)


def from_document(document: Any, column: str | None = None) -> ScoreSet:
    if isinstance(document, Mapping):
        return from_pairs(list(document.items()), column)
    if isinstance(document, list | tuple) and document:
        if all(isinstance(record, dict) for record in document):
            return _from_records(document[0], iter(document), column)
        if _is_ragged(document):
            return ScoreSet(named_arrays(enumerate(document)))
    return ScoreSet({FLAT: as_numbers(document)})


def from_pairs(pairs: Iterable[tuple[Any, Any]], column: str | None) -> ScoreSet:
    """From each video's name and its content."""
    arrays, starts = [], {}
    for name, content in pairs:
        with naming(name):
            values, frames = _scores_in(content, column)
        arrays.append((name, values))
        if frames is not None:
            starts[str(name)] = frames
    return ScoreSet(named_arrays(arrays), places=Places(starts, {}) if starts else None)


def _scores_in(content: Any, column: str | None) -> tuple[Array, Array | None]:
    """A list of scores, `{frame index: score}`, or a record with a field of scores."""
    if not isinstance(content, Mapping):
        return as_numbers(content), None
    try:
        starts = np.array(list(content), dtype=np.int64)
    except (ValueError, TypeError, OverflowError):
        fields = {str(name): value for name, value in content.items() if _holds_many(value)}
        return _scores_in(fields[choose_score_column(list(fields), column)], column)
    return as_numbers(list(content.values())), starts


def _from_records(first: Mapping[Any, Any], records: Iterator[Any], column: str | None) -> ScoreSet:
    keys = list(first)
    names = [column_name(str(key)) for key in keys]
    video = find_column(names, VIDEO_COLUMN)
    try:
        if video is None:
            if len(keys) > 1:
                raise InputError('its records name no video; add a "video" field to each')
            return from_pairs([pair for record in records for pair in record.items()], column)
        if any(map(_holds_many, first.values())):
            return from_pairs([(record[keys[video]], record) for record in records], column)
        return _from_rows(records, keys, Roles.of(names, column), video)
    except KeyError as error:
        raise InputError(f"some records have no {error} field; give all the same fields") from None
    except (TypeError, AttributeError):
        raise InputError("mixes records with other things; give all the same fields") from None


def _from_rows(records: Iterator[Any], keys: list[Any], layout: Roles, video: int) -> ScoreSet:
    """A record for each score. They are many times the size of their numbers, so few are held."""
    codes: dict[str, int] = {}
    parts: dict[int, list[Array]] = {place: [] for place in (*layout.parsers, video)}
    while block := list(islice(records, _RECORDS_AT_ONCE)):
        for place, found in parts.items():
            values = [record[keys[place]] for record in block]
            if place == video:
                values = [codes.setdefault(str(name), len(codes)) for name in values]
            found.append(as_numbers(values))
    return layout.gather({at: np.concatenate(found) for at, found in parts.items()}, list(codes))


def _holds_many(value: Any) -> bool:
    return isinstance(value, list | tuple | Mapping) or getattr(value, "ndim", 0) > 0


def _is_ragged(rows: Sequence[Any]) -> bool:
    return _holds_many(rows[0]) and all(map(_holds_many, rows)) and len(set(map(len, rows))) > 1
