"""The parameters of a query or a form. Each method checks its input, and names a bad parameter."""

import json
from collections.abc import Collection, Iterable

import msgspec

from reconciler.core.keys import Parts
from reconciler.spelling import nearest
from reconciler.status import answers
from reconciler.status.typed_keys import as_text
from reconciler.status.types import MAX_PAGE_SIZE, BadRequestError, Service, StuckQuery
from reconciler.status.verdicts import CAUSES, LISTED_STATES


class Parameters:
    """Of a query or a form. One that is empty counts as not given, as forms send those, but a key part may be empty."""

    def __init__(self, pairs: Iterable[tuple[str, str]], known: Collection[str] | None = None) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            if known is not None and name not in known:
                raise BadRequestError(f"unknown parameter {name[:50]!r}; {nearest(name, known)}")
            self._values.setdefault(name, []).append(value)

    def every(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def text(self, name: str) -> str | None:
        if len(values := self.every(name)) > 1:
            raise BadRequestError(f"{name}: is given {len(values)} times; give it once")
        return values[0] or None if values else None

    def typed(self, name: str) -> str:
        """Unchecked, to be shown again in a form."""
        return next(iter(self.every(name)), "")

    def required(self, name: str) -> str:
        if (value := self.text(name)) is None:
            raise BadRequestError(f"{name}: is required")
        return value

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        return answers.choice(name, self.text(name), choices)

    def flag(self, name: str) -> bool:
        return self.choice(name, ("true", "false")) == "true"

    def duration(self, name: str) -> int | None:
        return None if (value := self.text(name)) is None else answers.duration(name, value)

    def number(self, name: str, default: int, most: int) -> int:
        value = self.text(name) or str(default)
        if not (len(value) < 10 and value.isdecimal() and 1 <= int(value) <= most):
            raise BadRequestError(f"{name}: {value[:50]!r} is not a whole number from 1 to {most}")
        return int(value)

    def key(self) -> Parts:
        if (encoded := self.text("key_json")) is None:
            return list(self.every("key"))
        try:
            return as_text(msgspec.convert(json.loads(encoded), list[str | int | None]))
        except (ValueError, RecursionError):
            raise BadRequestError('key_json: is not a JSON array of strings and nulls, such as ["7", null]') from None


def stuck_query(service: Service, given: Parameters) -> StuckQuery:
    return StuckQuery(
        table=answers.status(service, table).table if (table := given.text("table")) else None,
        state=given.choice("state", LISTED_STATES),
        cause=given.choice("cause", CAUSES),
        older_than_us=given.duration("older_than"),
        newer_than_us=given.duration("newer_than"),
        limit=given.number("limit", StuckQuery().limit, MAX_PAGE_SIZE),
        after=given.text("after"),
    )
