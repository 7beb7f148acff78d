"""Writes the samples of a new format version: python -m tests.formats.samples. It never replaces one."""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec

from reconciler.core.gaps import Gap
from reconciler.core.versions import SECOND
from reconciler.ledger import layout
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import RocksStore
from reconciler.runtime.cluster import messages
from reconciler.runtime.cluster.changelog import Commit
from reconciler.runtime.cluster.messages import Batch, Entry, Listing, Mark, Parcel, Run
from reconciler.stream.partitions import Bookmark
from reconciler.verdict import observations as seen
from tests.core.scenario import START, MemoryStore, Scenario, encoded, make_plan, version

HERE = Path(__file__).parent
SETTINGS = {"source": True, "warehouse": True, "acks": True, "columns": True}
BUFFERED_KEYS = range(100, 160)
ENDS_AT = START + 200 * SECOND


def write_ledger(sample, path):
    """A key in each state. Some are in a table file, and the last only in the write-ahead log, as after a crash."""
    store = RocksStore(path)
    shop = Scenario(store, **SETTINGS)
    for key in (1, 3, 4, 5, 6):
        shop.deliver(key, 1, "a")
    shop.wait(20)
    for key, v in ((2, 2), (3, 2), (4, None), (7, 2)):
        shop.change(key, v)
    shop.ack(2, 2, error="value too long")
    shop.warehouse |= {5: (1, "b"), 6: [(1, "a"), (1, "b")]}
    shop.sweep()
    shop.wait(180)
    shop.tell(seen.Mute, (encoded(7),), ENDS_AT + 600 * SECOND, "ticket 12")
    shop.fold(seen.Note(0, "shop/changes/cdc.shop.orders/0", msgspec.msgpack.encode(Bookmark(9, ENDS_AT, "id"))))
    store.close()
    shop.shard = Shard(RocksStore(path))
    shop.fold(*(seen.Change(ENDS_AT, shop.plan.id, encoded(key), version(3), 0, key) for key in BUFFERED_KEYS))
    with closing(shop.shard.store):
        shutil.copytree(path, sample, ignore=shutil.ignore_patterns("LOG*", "LOCK"))


def batch(format_version):
    """Every kind of item, and of observation, that this format has."""
    plan, key = make_plan(**SETTINGS), encoded(7)
    table, sighting = plan.id, seen.RowImage(version(1), 1, 99)
    of_partition = [
        seen.Change(START, table, key, version(1), 2, 40, 1234),
        seen.Ack(START, table, key, version(1), 2, 40, "refused"),
        seen.Truncate(START, table, 2, 41, 1235),
        seen.LoadedThrough(START, table, 2, 39),
    ]
    others = [
        seen.TableFound(START, plan, True),
        seen.Reading(START, table, key, START + 1, sighting, seen.RowImage(), ("note",), True, True, False),
        seen.SinkOffsets(START, table, {2: 38}),
        seen.Swept(START, table, START + 2, 10, 9, 1, {"time_shift": 1}),
        seen.MissedRecords(START, table, True, 5, True),
        seen.Mute(START, table, (key,), START + 3, "why"),
        seen.Progress(START, "shop"),
        seen.Note(START, "name", b"value"),
        seen.TableDropped(START, table),
    ]
    if format_version >= 2:
        surplus = seen.RowSurplus(2, {5: (2, 0)}, {5: {"note": "a"}})
        gaps = (Gap("unreadable_keys", "why"),)
        others += [
            seen.Backlog(START, table, START - 1),
            seen.SweepWanted(START, table, True),
            seen.Checkpoint(START, table, START + 1, 0.5, b"resume", 7),
            seen.SweptRecent(START, table, START + 1, START - 1),
            seen.Swept(START, table, START + 2, 10, 9, 1, {}, gaps, True, (surplus, seen.RowSurplus(0))),
        ]
    run = Run("cdc.shop.orders/2", [40, 41, 42, 43], of_partition, 44, True)
    return Batch("shop", 17, [run, Parcel(START + 4, others), Listing([table]), Mark([0, 3], START + 5, START)])


def write_topics(path):
    plan = make_plan()
    lost = seen.Change(START, plan.id, encoded(7), version(1), 2, 40)
    steps = ([seen.TableFound(START, plan), lost], [seen.Progress(ENDS_AT, "shop")], [], [])
    shard, entries = Shard(MemoryStore()), []
    for offset, step in enumerate(steps):
        writes = shard.step(step)
        entries.append(messages.encode(Entry(offset, 1, 0, 1, msgspec.msgpack.encode(Commit(writes)))))
        shard.apply(writes)
    topics = {
        "batches": [messages.encode(batch(messages.FORMAT_VERSION)).hex()],
        "changelog": [entry.hex() for entry in entries],
    }
    path.write_text(json.dumps(topics, indent=1) + "\n")


if __name__ == "__main__":
    if not (topics := HERE / f"topics-{messages.FORMAT_VERSION}.json").exists():
        write_topics(topics)
    if not (ledger := HERE / f"ledger-{layout.FORMAT_VERSION}").exists():
        with tempfile.TemporaryDirectory() as directory:
            write_ledger(ledger, Path(directory))
