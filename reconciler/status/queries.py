"""On-call's questions, answered from the indexes by any thread."""

import heapq
from base64 import b64decode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.routes import topic_partition
from reconciler.core.versions import ABSENT, Version, show
from reconciler.ledger import layout
from reconciler.ledger.migration import decode_record
from reconciler.ledger.store import Store
from reconciler.ledger.tables import TableLedger
from reconciler.spelling import nearest
from reconciler.status.types import (
    MAX_PAGE_SIZE,
    BadRequestError,
    ChangePosition,
    KeyStory,
    RowState,
    StuckKey,
    StuckPage,
    StuckQuery,
)
from reconciler.status.verdicts import FINDING_STATES
from reconciler.verdict.records import CAUSES, DEADLINE, FINDINGS, FRESH, STATES, LatestChange, Record

Place: TypeAlias = bytes
"""A key's place in the order of pages: its `since`, its table's id, and the key. The same on every shard."""

_LISTABLE = (*STATES[1:], "muted")
_ID_END = 14


def check(query: StuckQuery) -> None:
    for name, value, known in (("state", query.state, _LISTABLE), ("cause", query.cause, CAUSES)):
        if value is not None and value not in known:
            raise BadRequestError(f"{name} cannot be {value[:40]!r}; {nearest(value, known)}")
    if not 1 <= query.limit <= MAX_PAGE_SIZE:
        raise BadRequestError(f"limit must be from 1 to {MAX_PAGE_SIZE}")
    _place_after(query.after)


def stuck(tables: Iterable[tuple[Store, TableLedger]], query: StuckQuery, now: int) -> list[tuple[Place, StuckKey]]:
    """One process's first `limit + 1` matches, for `page`."""
    check(query)
    first = layout.stamp(0 if query.newer_than_us is None else now - query.newer_than_us)
    first = max(first, _place_after(query.after))
    stop = b"\xff" if query.older_than_us is None else layout.stamp(now - query.older_than_us + 1)
    lanes = [
        (store, table, lane) for store, table in tables for lane in table.state.counts if _is_asked_for(lane, query)
    ]
    streams = [_places(store, table, lane, first, stop) for store, table, lane in lanes]
    places = heapq.merge(*streams, key=lambda item: item[0])
    matches: list[tuple[Place, StuckKey]] = []
    while more := list(islice(places, query.limit + 1 - len(matches))):
        matches += _still_there(more, query)
    return matches


def page(matches: Iterable[tuple[Place, StuckKey]], limit: int) -> StuckPage:
    """From the matches of all shards."""
    first = sorted(matches, key=lambda match: match[0])
    more = urlsafe_b64encode(first[limit - 1][0]).decode().rstrip("=") if len(first) > limit else None
    return StuckPage([key for _, key in first[:limit]], more)


def typed_key(plan: Plan, parts: keys.Parts) -> keys.Key:
    """The key that a user means by these parts."""
    if not plan.key:
        raise BadRequestError(f"key: {plan.name} has no key, and is compared as a bag of rows")
    if len(parts) != len(plan.key):
        names = ", ".join(column.name for column in plan.key)
        raise BadRequestError(f"key: {plan.name} has {len(plan.key)} key part(s), {names}; got {len(parts)}")
    return keys.encode([keys.show(part, column) for part, column in zip(parts, plan.key, strict=True)])


def story(table: TableLedger, key: keys.Key) -> KeyStory | None:
    record = table.peek([key])[0]
    # An acknowledgement that awaits its change says nothing about the row yet.
    if record is None or not (record.change.at or record.difference):
        return None
    brief, latest, difference = _brief(table, key, record), record.change, record.difference
    read = difference.baseline if difference else None
    read_last = difference is not None and difference.read_at >= latest.at
    warehouse = read.warehouse.version if read else record.seen
    suspect = difference is not None and brief.state not in FINDING_STATES
    if difference and brief.state == "synced":
        brief.state, brief.since = "unverified", show(difference.since)
    return KeyStory(
        **{name: getattr(brief, name) for name in brief.__struct_fields__},
        source=_row(read.source.version if read and read_last else latest.version),
        warehouse=None if warehouse == ABSENT else _row(warehouse),
        sink_offset=(table.state.sink_offsets or {}).get(latest.partition) if latest.at else None,
        differing_columns=list(read.differing) if read else [],
        warehouse_rows=read.warehouse.rows if read else None,
        read_at=show(difference.read_at) if difference else None,
        suspect=suspect,
    )


def _position(plan: Plan, change: LatestChange) -> ChangePosition | None:
    member = plan.member_of(change.partition) if change.at else None
    if not (member and member.topic):
        return None
    return ChangePosition(member.topic, topic_partition(change.partition), change.offset, show(change.at))


def _row(version: Version) -> RowState:
    return RowState(show(version), deleted=version == ABSENT)


def _brief(table: TableLedger, key: keys.Key, record: Record) -> StuckKey:
    state, cause, since = record.outcome()
    return StuckKey(
        table=table.plan.name,
        key=keys.decode(key),
        state=STATES[state],
        cause=CAUSES[cause] if state in FINDINGS else None,
        since=show(since),
        error=record.pending.error if record.pending else None,
        muted_until=show(record.muted.until) if record.muted else None,
        mute_reason=record.muted.reason if record.muted else None,
        change=_position(table.plan, record.change),
        found_at=show(record.found_at),
        member=_holder(table.plan, key, record),
    )


def _holder(plan: Plan, key: keys.Key, record: Record) -> str | None:
    """As the last look-up found it, or else as the last change or the key's origin says."""
    if len(plan.members) == 1:
        return None
    member = plan.numbered.get(record.difference.member) if record.difference else None
    member = member or (plan.member_of(record.change.partition) if record.change.at else None)
    origin = keys.decode(key)[0]
    member = member or next((own for own in plan.members if own.origin is not None and own.origin == origin), None)
    return member.name if member else None


def _is_asked_for(lane: int, query: StuckQuery) -> bool:
    listed = layout.listed(lane)
    if listed is None:
        return query.state == "in_flight" and query.cause is None and lane in (FRESH, DEADLINE)
    state, cause, muted = listed
    if query.cause is not None and (state not in FINDINGS or query.cause != CAUSES[cause]):
        return False
    if muted:
        return query.state == "muted"
    return state in FINDINGS if query.state is None else query.state == STATES[state]


def _place_after(token: str | None) -> Place:
    if not token:
        return b""
    try:
        place = b64decode(token + "=" * (-len(token) % 4), b"-_", validate=True)
    except ValueError:
        place = b""
    if len(place) < _ID_END:
        raise BadRequestError("after must be the `next` of an earlier page")
    return place + b"\0"


def _places(
    store: Store, table: TableLedger, lane: int, first: Place, stop: bytes
) -> Iterator[tuple[Place, TableLedger]]:
    prefix, table_id = layout.lane_prefix(table.indexes, lane), table.indexes[1:]
    since, first_id = first[:8], first[8:_ID_END]
    start = prefix + since + (first[_ID_END:] if table_id == first_id else b"")
    if table_id < first_id:
        start = layout.after(start)
    # Most of a thousand lanes give a page one entry at most.
    size = 1
    while entries := store.scan(start, prefix + stop, size):
        for entry, _ in entries:
            yield entry[layout.TIME_AT : layout.KEY_AT] + table_id + layout.key_of(entry), table
        start, size = entries[-1][0] + b"\0", min(size * 8, 512)


def _still_there(places: list[tuple[Place, TableLedger]], query: StuckQuery) -> Iterator[tuple[Place, StuckKey]]:
    """The fold goes on while a page is read."""
    # One read for each store, since every read then waits for its turn at the interpreter.
    records: dict[Place, bytes | None] = {}
    for store in {table.store for _, table in places}:
        own = {place: table.records + place[_ID_END:] for place, table in places if table.store is store}
        records.update(zip(own, store.get(list(own.values())), strict=True))
    for place, table in places:
        key, stored = place[_ID_END:], records[place]
        record = decode_record(stored) if stored else None
        if record is not None and any(_is_asked_for(lane, query) for lane, _ in layout.places(record)):
            brief = _brief(table, key, record)
            if query.state != "in_flight" or brief.state == "in_flight":
                yield place, brief
