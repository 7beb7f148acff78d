"""What the API and the page can be asked. Each function checks its input, blocks briefly, and names a bad parameter."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from reconciler.core import keys
from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.core.keys import Parts
from reconciler.core.versions import SECOND
from reconciler.durations import now_us, parse_duration
from reconciler.moments import parse_moment
from reconciler.spelling import nearest
from reconciler.status.messages import (
    RecheckedTables,
    RecheckRequest,
    TableDetail,
)
from reconciler.status.typed_keys import wrong_length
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


def moment(name: str, value: str) -> int:
    try:
        return parse_moment(value, now_us())
    except ConfigError as error:
        raise BadRequestError(f"{name}: {error}") from None


def choice(name: str, value: str | None, choices: Collection[str]) -> str | None:
    if not value:
        return None
    if (word := value.strip().lower().replace("-", "_")) not in choices:
        raise BadRequestError(f"{name}: there is no {value[:50]!r}; {nearest(value, choices)}")
    return word


def status(service: Service, name: str) -> TableStatus:
    """The pipeline may be left off a name, where only one has such a table. A member's name finds its route."""
    statuses = {status.table: status for status in service.tables()}
    if name in statuses:
        return statuses[name]
    alike = [known for known in statuses if known.partition(".")[2] == name]
    alike = alike or [known for known in statuses if service.plan(known).has_member(name)]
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


def story(service: Service, name: str, parts: Parts, live: bool = False) -> KeyStory:
    table = detail(service, name)
    recorded = _recorded(service, table, parts)
    if live:
        return service.live(table.table, parts)
    if recorded:
        return recorded
    unknown = f"nothing is known of key {show_key(parts)[:200]} in {table.table}"
    if table.error:
        raise UnavailableError(f"{unknown}, which cannot be checked: {table.error}")
    hint = "the last sweep found no difference in it" if table.swept_at else "no sweep has ended yet"
    raise NotFoundError(f"{unknown}: no change is on record, and {hint}; to read it now, add --live or live=true")


def best_story(service: Service, table: TableDetail, parts: Parts, live: bool) -> tuple[KeyStory | None, str | None]:
    """And why the databases could not be read. The ledger's `synced` may be days old, so it is checked if it can be."""
    recorded = _recorded(service, table, parts)
    if recorded and recorded.state != "synced" and not live:
        return recorded, None
    try:
        return service.live(table.table, parts), None
    except BadRequestError as error:
        unread = str(error).removeprefix("live: ") if live or not recorded else None
        in_doubt = table.verdict in ("error", "not judging")
    except UnavailableError as error:
        unread, in_doubt = str(error), True
    if recorded and recorded.state == "synced" and in_doubt:
        recorded = msgspec.structs.replace(recorded, state="unverified")
    return recorded, unread


def check_key(service: Service, table: TableDetail, parts: Parts) -> None:
    """Refuses a key that no row of the source could have, such as letters for a number."""
    for part, column in zip(parts, service.plan(table.table).key, strict=True):
        if not keys.stored_forms(keys.show(part, column), column, column):
            kind = column.declared or column.kind
            raise BadRequestError(f"key: {show_key([part])[:200]} cannot be a value of {column.name}, which is {kind}")


def _recorded(service: Service, table: TableDetail, parts: Parts) -> KeyStory | None:
    if not parts or len(parts) != len(table.key_columns):
        raise wrong_length(table.key_columns)
    # The ledger comes first, as a warehouse may hold an extra key that does not fit the source's type.
    if (recorded := service.key(table.table, parts)) is None:
        check_key(service, table, parts)
    return recorded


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
