"""Scores in nested lists and dictionaries: JSON, JSON Lines, and Python objects."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import Array, as_numbers, describe_wrong_content
from xdeval.errors import InputError, first_repeat, naming
from xdeval.files import open_text
from xdeval.scores.columns import choose_score_column
from xdeval.scores.long_tables import Layout
from xdeval.scores.saved import SavedScores, Track, from_arrays, named_tracks
from xdeval.tabular.columns import VIDEO_COLUMN, column_name, find_column

_RECORDS_AT_ONCE = 4096


def read_json(path: Path, column: str | None = None) -> SavedScores:
    return from_document(load_json(path), column)


def read_json_lines(path: Path, column: str | None = None) -> SavedScores:
    with open_text(path) as text:
        records = (_parse(line, number) for number, line in enumerate(text) if line.strip())
        head = list(islice(records, 1))
        if head and isinstance(head[0], dict):
            return _from_records(head[0], chain(head, records), column)
        return from_document([*head, *records], column)


def load_json(path: Path) -> Any:
    with open_text(path) as text:
        return _parse(text.read())


def from_document(document: Any, column: str | None = None) -> SavedScores:
    if isinstance(document, Mapping):
        return _from_pairs(list(document.items()), column)
    if isinstance(document, list | tuple) and document:
        if all(isinstance(record, dict) for record in document):
            return _from_records(document[0], iter(document), column)
        if _is_ragged(document):
            return from_arrays(enumerate(document))
    return SavedScores(flat=as_numbers(document))


def as_track(content: Any, column: str | None) -> Track:
    """A list of scores, `{frame index: score}`, or a record with a field of scores."""
    if not isinstance(content, Mapping):
        return Track(as_numbers(content))
    try:
        starts = np.array(list(content), dtype=np.int64)
    except (ValueError, TypeError, OverflowError):
        fields = {str(name): value for name, value in content.items() if _holds_many(value)}
        field = fields[choose_score_column(list(fields), column)]
        return as_track(field, column)
    return Track(as_numbers(list(content.values())), starts)


def _from_pairs(pairs: list[tuple[Any, Any]], column: str | None) -> SavedScores:
    tracks = []
    for name, content in pairs:
        with naming(name):
            tracks.append((str(name), as_track(content, column)))
    return SavedScores(tracks=named_tracks(tracks))


def _from_records(
    first: Mapping[Any, Any], records: Iterator[Any], column: str | None
) -> SavedScores:
    keys = list(first)
    names = [column_name(str(key)) for key in keys]
    video = find_column(names, VIDEO_COLUMN)
    try:
        if video is None:
            if len(keys) > 1:
                raise InputError('its records name no video; add a "video" field to each')
            return _from_pairs([pair for record in records for pair in record.items()], column)
        if any(map(_holds_many, first.values())):
            return _from_pairs([(record[keys[video]], record) for record in records], column)
        return _from_rows(records, keys, Layout.of(names, column), video)
    except KeyError as error:
        raise InputError(f"some records have no {error} field; give all the same fields") from None
    except (TypeError, AttributeError):
        raise InputError("mixes records with other things; give all the same fields") from None


def _from_rows(records: Iterator[Any], keys: list[Any], layout: Layout, video: int) -> SavedScores:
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


def _parse(text: str, lines_above: int = 0) -> Any:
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
