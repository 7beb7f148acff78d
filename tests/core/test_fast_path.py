"""The fast path and the write buffer give what the plain rules give, and a restart at any step changes nothing."""

from random import Random

import pytest
from msgspec.structs import replace

from reconciler.core.versions import ABSENT, NULL, SECOND
from reconciler.ledger import fast_path, layout
from reconciler.ledger.shard import Shard
from reconciler.verdict import acks, changes
from reconciler.verdict.observations import (
    ACK_WAIT_US,
    Ack,
    Backlog,
    Change,
    LoadedThrough,
    MissedRecords,
    Mute,
    Progress,
    TableFound,
    Truncate,
)
from tests.core.scenario import START, MemoryStore, audit, encoded, make_plan, records_of


def fold_plainly(table, events, room):
    state, folded = table.state, dict(table.state.offsets)
    for event in events:
        if isinstance(event, Ack):
            acks.fold_ack(table, table.edit(event.key), event)
        elif event.offset > folded.get(event.partition, -1):
            state.offsets[event.partition], state.last_change_at = event.offset, max(event.at, state.last_change_at)
            changes.fold_change(table, table.edit(event.key), event)


def stream(random, plan):
    """Batches of a mostly healthy stream, with something of everything that must leave the fast path."""
    events, table, by_offset = [], plan.id, random.random() < 0.3
    for offset in range(300):
        at, number = START + offset * SECOND // 3, random.randrange(120)
        key, partition = encoded(number), number % 2 if random.random() < 0.97 else 2
        version = random.choices((at, at - 20 * SECOND, START, ABSENT, NULL), (30, 1, 1, 2, 1))[0]
        events += [Change(at, table, key, version, partition, offset, offset + 1)] * random.choice((1,) * 20 + (2,))
        for _ in range(random.choices((0, 1, 2), (1, 12, 1))[0]):
            delay = random.choices((1, -2, -9, 20), (20, 2, 1, 1))[0] * SECOND
            named = (partition, offset + (random.random() < 0.05)) if by_offset else (-1, -1)
            error = "refused" if random.random() < 0.03 else None
            events.append(Ack(at + delay + ACK_WAIT_US, table, key, version, *named, error))
        if random.random() < 0.01:
            rare = (
                Truncate(at + 1, table, 3, offset, offset + 1),
                MissedRecords(at, table, random.random() < 0.5),
                Backlog(at + 10 * SECOND, table, at),
                Mute(at, table, (key,), at + 50 * SECOND),
                LoadedThrough(at, table, 0, offset - 50),
            )
            events.append(random.choice(rare))
    events.sort(key=lambda event: event.at)
    while events:
        size = random.choice((3, 20, 90))
        batch, events = events[:size], events[size:]
        yield [*batch, Progress(batch[-1].at, "shop")]


def fold(plan, batches, keys_per_step, restart_every=0):
    """What the ledger says after each batch."""
    shard, told = Shard(MemoryStore(), keys_per_step), []
    for number, batch in enumerate([[TableFound(START, plan)], *batches]):
        shard.apply(shard.step(batch))
        while shard.busy:
            shard.apply(shard.step([]))
        audit(shard)
        table = shard.tables[plan.id]
        told.append(
            (
                repr(sorted(records_of(table).items())),
                repr(replace(table.state, counts=sorted(table.state.counts.items()))),
            )
        )
        if restart_every and number % restart_every == 0:
            shard = Shard(shard.store, keys_per_step)
    return told, shard.tables[plan.id]


@pytest.mark.parametrize("seed", range(30))
def test_the_ledger_is_the_same_either_way(seed, monkeypatch):
    random = Random(seed)
    unit = random.choice((1, SECOND))
    plan = make_plan(grace=30, unit_us=unit, loses_precision=unit > 1 and random.random() < 0.5)
    batches = list(stream(random, plan))
    fast, fast_table = fold(plan, batches, 150)
    assert fold(plan, batches, 150, restart_every=3)[0] == fast
    monkeypatch.setattr(fast_path, "fold_stream", fold_plainly)
    monkeypatch.setattr("reconciler.ledger.buffer.WriteBuffer.room_for", lambda *_: 0)
    plain, plain_table = fold(plan, batches, 150)
    assert fast == plain
    assert (fast_table.latency_counts, fast_table.latency_sum_us) == (
        plain_table.latency_counts,
        plain_table.latency_sum_us,
    )


def test_a_healthy_key_is_written_once_and_is_never_indexed():
    plan, shard, written = make_plan(), Shard(MemoryStore()), []
    keys = [encoded(number) for number in range(100)]
    for batch in (
        [TableFound(START, plan)],
        [Change(START, plan.id, key, START, 0, offset) for offset, key in enumerate(keys)],
        [Ack(START + 6 * SECOND, plan.id, key, START) for key in keys],
        [Progress(START + 60 * SECOND, "shop")],
        [],
    ):
        writes = shard.step(batch)
        shard.apply(writes)
        written += [name for name in writes.keys if name[:1] in (layout.RECORDS, layout.INDEXES)]
    # The journal's one entry is written, and then deleted.
    assert len(written) == len(keys) + 2
    assert shard.tables[plan.id].state.counts == {layout.LIVE: len(keys)}


def test_every_change_of_a_record_that_holds_several_is_folded_once():
    plan, shard = make_plan(), Shard(MemoryStore())
    record = [Change(START, plan.id, encoded(number), START, 0, 7) for number in range(3)]
    acked = [Ack(START + ACK_WAIT_US, plan.id, encoded(0), START)]
    for batch in ([TableFound(START, plan)], record, acked, record):
        shard.apply(shard.step(batch))
    counts = shard.tables[plan.id].state.counts
    assert (counts[layout.LIVE], counts[layout.FLYING]) == (3, 2)
