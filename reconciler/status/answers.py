"""What the API and the page can be asked. Each function checks its input, blocks briefly, and names a bad parameter."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from reconciler.core.keys import Parts
from reconciler.core.versions import SECOND
from reconciler.durations import parse_duration
from reconciler.spelling import nearest
from reconciler.status.messages import (
    MAX_REASON_LENGTH,
    Muted,
    MuteRequest,
    RecheckedTables,
    RecheckRequest,
    TableDetail,
    Unmuted,
    UnmuteRequest,
)
from reconciler.status.typed_keys import as_text, wrong_length
from reconciler.status.types import (
    BadRequestError,
    KeyStory,
    NotFoundError,
    Service,
    StuckKey,
    StuckQuery,
    TableStatus,
    UnknownTableError,
)
from reconciler.status.verdicts import show_key

_RECHECKS_AT_ONCE = 64


def duration(name: str, value: str) -> int:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise BadRequestError(f"{name}: {error}") from None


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


def every_stuck(service: Service, query: StuckQuery) -> Iterator[StuckKey]:
    """From every page, each read when it is needed."""
    while True:
        page = service.stuck(query)
        yield from page.keys
        if not page.next:
            return
        query = msgspec.structs.replace(query, after=page.next)


def story(service: Service, name: str, parts: Parts) -> KeyStory:
    table = detail(service, name)
    if not parts or len(parts) != len(table.key_columns):
        raise wrong_length(table.key_columns)
    if found := service.key(table.table, parts):
        return found
    hint = "the last sweep found no difference in it" if table.swept_at else "no sweep has ended yet"
    raise NotFoundError(
        f"nothing is known of key {show_key(parts)[:200]} in {table.table}: no change is on record, and {hint}"
    )


def mute(service: Service, request: MuteRequest) -> Muted:
    if not (for_us := duration("for", request.duration)):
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
    return table.table, None if request.all else list(map(as_text, request.keys))


def recheck(service: Service, request: RecheckRequest) -> TableDetail | RecheckedTables:
    if request.all == (request.table is not None):
        raise BadRequestError("table: give either table or all")
    if request.table is not None:
        service.recheck(status(service, request.table).table)
        return detail(service, request.table)

    def refusal(table: str) -> str | None:
        try:
            service.recheck(table)
        except BadRequestError as error:
            return str(error).removeprefix("table: ")
        return None

    # Each call waits for a turn of the daemon's loop, which takes all the calls that have come.
    with ThreadPoolExecutor(_RECHECKS_AT_ONCE) as pool:
        names = [known.table for known in service.tables()]
        refused = {name: why for name, why in zip(names, pool.map(refusal, names), strict=True) if why}
    return RecheckedTables(service.tables(), refused)
