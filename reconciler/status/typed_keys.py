"""A key on one line, as people type it: `7`, or `7, "a, b", NULL`."""

import json
import re
from collections.abc import Iterable, Sequence

from reconciler.status.types import BadRequestError

_PART = re.compile(r'\s*+(?:("(?:[^"\\]|\\.)*+")\s*+|([^,"]*+))(,|\Z)')


def read_key(text: str, columns: Sequence[str]) -> list[str | None]:
    """A key of one column is taken as it stands. A longer one is read as `verdicts.show_key` or JSON writes it."""
    if len(columns) == 1:
        return [text]
    parts = _split(text)
    if len(parts) != len(columns):
        raise wrong_length(columns)
    return parts


def read_keys(words: Sequence[str], columns: Sequence[str], null: str | None = None) -> list[list[str | None]]:
    """From a command's arguments: each is a whole key, or else they are the keys' parts in a row."""
    try:
        keys = [read_key(word, columns) for word in words]
    except BadRequestError:
        if not columns or len(words) % len(columns):
            raise
        keys = [list(words[start : start + len(columns)]) for start in range(0, len(words), len(columns))]
    return [[None if part == null else part for part in parts] for parts in keys]


def as_text(parts: Iterable[str | int | None]) -> list[str | None]:
    return [None if part is None else str(part) for part in parts]


def wrong_length(columns: Sequence[str], parameter: str = "key") -> BadRequestError:
    if not columns:
        return BadRequestError(f"{parameter}: this table has no key, and is compared as a bag of rows")
    return BadRequestError(f"{parameter}: give one value for each of the key's columns ({', '.join(columns)})")


def _split(text: str) -> list[str | None]:
    """Empty if the text is malformed."""
    text = text.strip()
    listed = text.startswith("[") and text.endswith("]")
    text = text[1:-1] if listed else text
    parts: list[str | None] = []
    position = 0
    while match := _PART.match(text, position):
        quoted, bare, comma = match.groups()
        if quoted:
            try:
                parts.append(json.loads(quoted))
            except ValueError:
                break
        else:
            parts.append(None if bare.strip() == "NULL" or (listed and bare.strip() == "null") else bare.strip())
        if not comma:
            return parts
        position = match.end()
    return []
