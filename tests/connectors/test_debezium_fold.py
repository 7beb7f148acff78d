"""Every capture, through the decoder and the real fold, against a warehouse that holds what its database held."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from connectors.debezium import DebeziumJson
from reconciler.config import parse_config
from reconciler.core import keys, versions
from reconciler.core.versions import SECOND
from reconciler.discovery.tables import discover
from reconciler.durations import now_us
from reconciler.ledger.shard import Shard
from reconciler.lookup.budget import ByteBudget
from reconciler.lookup.reader import Reader
from reconciler.status import queries
from reconciler.verdict.observations import Change, Progress, Reading, RowImage, TableFound, Truncate
from tests.connectors.captures import NAMES, Capture
from tests.core.scenario import MemoryStore

GRACE = 10 * SECOND
# Where events and truth part by more than the ledger allows for. Each table but `no_pk` says so in `replay_differs`.
LOSSES = {
    ("mongo-drop", "shop.dropped"): {("1",): "missing", ("3",): "missing"},
    ("mysql-unwrap-fields", "shop.staging"): {("1",): "missing", ("3",): "missing"},
    ("pg-unwrap-fields", "public.staging"): {("1",): "missing", ("3",): "missing"},
    ("mysql-edge", "shop.null_literal"): {("1",): "stale", ("5",): "stale", ("8",): "stale"},
    ("mysql84-zones", "shop.orders"): {("1",): "stale"},
    # An update of a key that is not the primary key is one record, which names only the new key.
    ("mysql-edge", "shop.no_pk"): {("6",): "missing"},
}


def judged(plan, decoder, records, look_up):
    """The state of each key that is not synced, long after the last record."""
    plan = replace(plan, lookups=True, grace_us=GRACE, confirm_us=GRACE, lookup_every_us=GRACE)
    shard, now = Shard(MemoryStore()), now_us()

    def fold(*batch):
        shard.apply(shard.step(batch))
        while shard.busy:
            shard.apply(shard.step([]))

    fold(TableFound(now, plan))
    for offset, record in enumerate(records):
        match decoder.change(*record):
            case None, _, position:
                fold(Truncate(now, plan.id, 0, offset, position))
            case key, version, position:
                fold(Change(now, plan.id, key, version, 0, offset, position))
    for _ in range(4):
        now += GRACE + SECOND
        fold(Progress(now, plan.pipeline))
        if wanted := shard.wanted(plan.id, 1_000, set()):
            fold(*(replace(reading, at=now, ended=now) for reading in look_up(wanted)))
    asked = (queries.StuckQuery(state=state) for state in (None, "in_flight", "unverified"))
    tables = [(shard.store, table) for table in shard.tables.values()]
    found = (stuck for query in asked for _, stuck in queries.stuck(tables, query, now))
    return {tuple(stuck.key): stuck.state for stuck in found}


def shown(parts, plan):
    return tuple(keys.show(part, typed) for part, typed in zip(parts, plan.key, strict=True))


def judged_against(rows, capture, table):
    events, typed = DebeziumJson(capture.settings, None), capture.plan(table)
    plan = replace(typed, source=None, warehouse=typed.source, topic="t", unit_us=events.unit_us(typed.updated_at))
    held = {
        keys.encode(shown(row["key"], plan)): RowImage(versions.from_text(row["updated_at"] or ""), 1) for row in rows
    }

    def look_up(wanted):
        return [Reading(0, plan.id, want.key, 0, held.get(want.key, RowImage())) for want in wanted]

    return judged(plan, events.decoder(typed), capture.records(capture.tables[table]["topic"]), look_up)


@pytest.mark.parametrize("name", NAMES)
def test_a_true_warehouse_has_no_finding_but_the_stated_loss(name):
    capture = Capture(name)
    for table, truth in capture.tables.items():
        assert judged_against(truth["rows"], capture, table) == LOSSES.get((name, table), {}), table
        assert (name, table) not in LOSSES or "replay_differs" in truth or table == "shop.no_pk"


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_warehouse_misses_every_row(name):
    capture = Capture(name)
    for table, truth in capture.tables.items():
        phantoms = [key for key, state in LOSSES.get((name, table), {}).items() if state == "missing"]
        rows = [shown(row["key"], capture.plan(table)) for row in truth["rows"]]
        assert judged_against([], capture, table) == dict.fromkeys(rows + phantoms, "missing"), table


@pytest.mark.stack
@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("mongo")])
def test_on_a_server_that_ran_the_same_script(name, request):
    """Types come from the real catalogue, and rows from real look-ups. One database stands on both sides."""
    capture = Capture(name)
    database = request.getfixturevalue("mysql" if capture.scheme == "mysql" else "postgres")
    database.execute("".join((capture.folder / script).read_text("utf-8") for script in ("schema.sql", "ops.sql")))
    keyless = {"no_pk": {"key": "id"}} if "shop.no_pk" in capture.tables else {}
    sides = dict.fromkeys(("source", "warehouse"), database.url)
    settings = {**sides, "changes": "cdc.{table}", "debezium": capture.settings, "tables": keyless}
    pipeline = parse_config({"kafka": {"bootstrap.servers": "127.0.0.1:1"}, "pipelines": {"p": settings}}).pipelines[
        "p"
    ]
    plans = {plan.table: plan for plan in discover("p", pipeline).plans}
    with closing(Reader(pipeline, ByteBudget(0))) as reader:
        for table, truth in capture.tables.items():
            typed, records = plans[table.partition(".")[2]], capture.records(truth["topic"])
            # Where the source can be read too, it shows that the events were wrong and the warehouse is right. But a
            # key that neither side has may be one that cannot be asked for, so it waits for a sweep.
            losses = LOSSES.get((name, table), {})
            unknown = {key: "unverified" for key, state in losses.items() if state == "missing"}
            for plan, expected in (replace(typed, source=None), losses), (typed, unknown):
                decoder = DebeziumJson(capture.settings, None).decoder(typed)
                found = judged(plan, decoder, records, lambda wanted, plan=plan: reader.read(plan, wanted).readings)
                assert found == expected, table
