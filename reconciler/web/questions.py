"""What the API and the page can be asked. Each function checks its input, blocks briefly, and names a bad parameter."""

import json
from collections.abc import Collection, Iterable

import msgspec

from reconciler.core.errors import ReconcilerError
from reconciler.core.keys import Parts
from reconciler.core.versions import SECOND
from reconciler.durations import parse_duration
from reconciler.repair import signals
from reconciler.repair.signals import Repair
from reconciler.spelling import nearest
from reconciler.status.typed_keys import wrong_length
from reconciler.status.types import (
    MAX_PAGE_SIZE,
    BadRequestError,
    KeyStory,
    Service,
    StuckQuery,
    TableStatus,
    UnknownTableError,
)
from reconciler.status.verdicts import CAUSES, FINDING_STATES, show_key
from reconciler.web.messages import (
    MAX_KEYS_PER_REQUEST,
    MAX_REASON_LENGTH,
    Muted,
    MuteRequest,
    TableDetail,
    Unmuted,
    UnmuteRequest,
)

LISTED_STATES = (*FINDING_STATES, "unverified", "in_flight", "muted")


class UnknownKeyError(ReconcilerError):
    """Answered with 404."""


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

    def required(self, name: str) -> str:
        if (value := self.text(name)) is None:
            raise BadRequestError(f"{name}: is required")
        return value

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        if (value := self.text(name)) is None:
            return None
        if (word := value.strip().lower().replace("-", "_")) not in choices:
            raise BadRequestError(f"{name}: there is no {value[:50]!r}; {nearest(value, choices)}")
        return word

    def duration(self, name: str) -> int | None:
        return None if (value := self.text(name)) is None else _duration(name, value)

    def number(self, name: str, default: int, most: int) -> int:
        value = self.text(name) or str(default)
        if not (len(value) < 10 and value.isdecimal() and 1 <= int(value) <= most):
            raise BadRequestError(f"{name}: {value[:50]!r} is not a whole number from 1 to {most}")
        return int(value)

    def key(self) -> Parts:
        if (encoded := self.text("key_json")) is None:
            return list(self.every("key"))
        try:
            return _parts(msgspec.convert(json.loads(encoded), list[str | int | None]))
        except (ValueError, RecursionError):
            raise BadRequestError('key_json: is not a JSON array of strings and nulls, such as ["7", null]') from None


def _duration(name: str, value: str) -> int:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise BadRequestError(f"{name}: {error}") from None


def _parts(parts: Iterable[str | int | None]) -> Parts:
    return [None if part is None else str(part) for part in parts]


def status(service: Service, name: str) -> TableStatus:
    """The pipeline may be left off a name, where only one has such a table."""
    statuses = {status.table: status for status in service.tables()}
    if name in statuses:
        return statuses[name]
    alike = [known for known in statuses if known.partition(".")[2] == name]
    if len(alike) == 1:
        return statuses[alike[0]]
    raise UnknownTableError(f"there is no table {name[:200]!r}; {nearest(name, alike or statuses)}")


def detail(service: Service, name: str) -> TableDetail:
    found = status(service, name)
    plan = service.plan(found.table)
    return TableDetail(
        **msgspec.structs.asdict(found),
        key_columns=[column.name for column in plan.key],
        topic=plan.topic,
        grace_seconds=plan.grace_us / SECOND,
    )


def stuck_query(service: Service, given: Parameters) -> StuckQuery:
    return StuckQuery(
        table=status(service, table).table if (table := given.text("table")) else None,
        state=given.choice("state", LISTED_STATES),
        cause=given.choice("cause", CAUSES),
        older_than_us=given.duration("older_than"),
        newer_than_us=given.duration("newer_than"),
        limit=given.number("limit", StuckQuery().limit, MAX_PAGE_SIZE),
        after=given.text("after"),
    )


def story(service: Service, name: str, parts: Parts) -> KeyStory:
    table = detail(service, name)
    if not parts or len(parts) != len(table.key_columns):
        raise wrong_length(table.key_columns)
    if found := service.key(table.table, parts):
        return found
    hint = "the last sweep found no difference in it" if table.swept_at else "no sweep has ended yet"
    raise UnknownKeyError(
        f"nothing is known of key {show_key(parts)[:200]} in {table.table}: no change is on record, and {hint}"
    )


def mute(service: Service, request: MuteRequest) -> Muted:
    if not (for_us := _duration("for", request.duration)):
        raise BadRequestError("for: must be longer than 0s")
    if not 0 < len(reason := request.reason.strip()) <= MAX_REASON_LENGTH:
        raise BadRequestError(f"reason: say why, in at most {MAX_REASON_LENGTH} characters")
    return Muted(service.mute(*_chosen(service, request), for_us, reason))


def unmute(service: Service, request: UnmuteRequest) -> Unmuted:
    return Unmuted(service.mute(*_chosen(service, request), 0, ""))


def _chosen(service: Service, request: UnmuteRequest) -> tuple[str, list[Parts] | None]:
    table = detail(service, request.table)
    if request.all == bool(request.keys):
        raise BadRequestError("keys: give either keys or all")
    if any(len(parts) != len(table.key_columns) for parts in request.keys):
        raise wrong_length(table.key_columns, "keys")
    return table.table, None if request.all else list(map(_parts, request.keys))


def recheck(service: Service, name: str) -> TableDetail:
    service.recheck(status(service, name).table)
    return detail(service, name)


def repair(service: Service, given: Parameters) -> Repair:
    limit = given.number("limit", MAX_PAGE_SIZE, MAX_KEYS_PER_REQUEST)
    whole_table = given.choice("whole_table", ("true", "false")) == "true"
    return signals.repair(service, status(service, given.required("table")), limit, whole_table)
