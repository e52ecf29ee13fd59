"""Numbers and times as people and spreadsheets type them."""

import re

from xdeval.errors import InputError

_GROUPED = re.compile(r"[1-9]\d{0,2}([.,\s'\u2019]\d{3})+")


def parse_number(text: str) -> float:
    """A number, with a decimal point or a decimal comma."""
    cleaned = text.strip().replace(",", ".").replace("\u2212", "-")
    try:
        return float(cleaned[:-1]) / 100 if cleaned.endswith("%") else float(cleaned)
    except ValueError:
        raise InputError(f"{text[:40]!r} is not a number; correct or remove that line") from None


def parse_count(text: str) -> int:
    """A whole number. 1,200 and 1.200 can only be 1200, but 1.000 could be 1 or 1000."""
    cleaned = text.strip()
    if cleaned.isdecimal() and len(cleaned) < 16:
        return int(cleaned)
    if _GROUPED.fullmatch(cleaned):
        if re.fullmatch(r"\d+[.,]000", cleaned):
            raise InputError(f"{cleaned!r} is ambiguous; write whole numbers without separators")
        cleaned = re.sub(r"\D", "", cleaned)
    number = parse_number(cleaned)
    if not (number.is_integer() and abs(number) < 2**53):
        raise InputError(f"{text[:40]!r} is not a whole number; frames and snippets must be")
    return int(number)


def parse_seconds(text: str) -> float:
    """Seconds, or a clock time such as 1:02.5 or 0:01:02."""
    seconds = 0.0
    for part in text.split(":", 2):
        seconds = seconds * 60 + parse_number(part)
    return seconds
