"""What the rules do to a healthy key, several times faster: a change with a new version, then its acknowledgement.

Anything else goes to the rules in `verdict`, which stay the reference: a test folds the same streams both ways, and
compares the ledgers.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

from reconciler.core.versions import ABSENT, NULL, Version, same
from reconciler.ledger import layout
from reconciler.ledger.migration import decode_record
from reconciler.ledger.tables import TableLedger
from reconciler.verdict import acks, changes, clocks, evidence
from reconciler.verdict.observations import ACK_WAIT_US, Ack, Change
from reconciler.verdict.records import DEADLINE, LATENCY_BOUNDS_US, LatestChange, Record

_IN_USE = b"?"
_NEVER = 2**62
_BLANK = Record(LatestChange(tie=True))
"""Stands for a key that is not in the buffer."""


def fold_stream(table: TableLedger, events: Iterable[Any], room: int) -> None:
    """Folds one table's changes and acknowledgements, in order. At most `room` keys enter the write buffer."""
    state, fetched, settled = table.state, table.fetched, table.settled
    buffered, added, offsets, latencies = table.buffer.records, table.buffer.added, state.offsets, table.latency_counts
    # One record can hold several changes, so only offsets that were folded before this call are repeats.
    folded = dict(offsets).get
    version_floor, time_floor = _floors(table)
    last_change_at = state.last_change_at
    versions: list[Version] = []
    opened = new_keys = closed = latency_sum = 0
    for event in events:
        key, at, version = event.key, event.at, event.version
        if type(event) is Change:
            partition, offset = event.partition, event.offset
            if offset <= folded(partition, -1):
                continue
            offsets[partition] = offset
            last_change_at = at
            stored = fetched.get(key, _IN_USE)
            seen = ABSENT if stored is None else _seen_if_simple(table, stored, event)
            if seen is None or opened >= room or version <= version_floor or at <= time_floor:
                changes.fold_change(table, table.edit(key), event)
                continue
            del fetched[key]
            change = LatestChange(version, at, partition, offset, event.position, version)
            buffered[key] = added[key] = Record(change, seen)
            versions.append(version)
            opened += 1
            new_keys += stored is None
            continue
        record = buffered.get(key, _BLANK)
        change = record.change
        if version != change.version or change.tie or event.error is not None:
            acks.fold_ack(table, table.edit(key), event)
            continue
        if event.offset < 0:
            state.plain_ack_at = at
        elif not _note_named_offset(table, change, event):
            acks.fold_ack(table, table.edit(key), event)
            continue
        latency = at - ACK_WAIT_US - (record.pending.since if record.pending else change.at)
        latency_sum += latency * (latency > 0)
        if at - ACK_WAIT_US < change.at:
            clocks.note_ack_lead(table, change.at, at - ACK_WAIT_US)
        latencies[bisect_left(LATENCY_BOUNDS_US, latency)] += 1
        del buffered[key]
        record.pending, record.seen, record.loaded = None, version, True
        settled[key] = record
        closed += 1
    state.last_change_at = max(state.last_change_at, last_change_at)
    state.highest_version = max(state.highest_version, max(versions, default=0))
    table.latency_sum_us += latency_sum
    table.count({DEADLINE: opened - closed, layout.FLYING: opened - closed, layout.LIVE: new_keys})


def _floors(table: TableLedger) -> tuple[int, int]:
    """A change whose version or time is no higher may be a tie, come before a truncate, or need an index."""
    state = table.state
    if state.watermarks or state.walks:
        return _NEVER, _NEVER
    time_floor = state.truncate.at + clocks.MAX_SKEW_US if state.truncate else 0
    return max(evidence.highest_missed_version(table), NULL), time_floor


def _seen_if_simple(table: TableLedger, stored: bytes, event: Change) -> Version | None:
    """The version last seen in the warehouse, if the key is live and in sync, and the change is plainly newer."""
    if stored is _IN_USE:
        return None
    record = decode_record(stored)
    former = record.change
    if record.pending or record.difference or record.early_acks or record.seen <= NULL:
        return None
    is_later = event.partition == former.partition and event.at > former.at
    is_higher = event.version >= former.highest + changes.version_margin(table)
    return record.seen if is_later and is_higher and not same(event.version, record.seen, table.plan.unit_us) else None


def _note_named_offset(table: TableLedger, change: LatestChange, ack: Ack) -> bool:
    """Returns whether the acknowledgement names exactly this change."""
    table.state.offset_ack_at = ack.at
    return ack.offset == change.offset and ack.partition in (change.partition, -1)
