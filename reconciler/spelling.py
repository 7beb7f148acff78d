"""Small pieces of messages: the names that are near a wrong one, and plurals."""

from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 12


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def nearest(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if close := get_close_matches(name.casefold()[:200], by_folded, n=3):
        return f"did you mean {' or '.join(by_folded[match] for match in close)}?"
    if not names:
        return "there are none"
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return f"choose from {', '.join(names[:_LISTED])}{more}"
