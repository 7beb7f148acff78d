"""What each per-table setting does to a sweep, on each engine."""

from datetime import UTC, datetime, timedelta

from bson import ObjectId

from reconciler.config.loaders import PRESETS
from tests.sweep.sweeping import NOON, fill, fill_orders

MORNING = "2026-03-01 09:00:00"
LOADERS = {
    # Its columns, their values in a live row and in a deleted one, and whether the last column orders repeats.
    "debezium": ("__op text, __deleted text", ("u", "false"), ("d", "true"), False),
    "stitch": ("_sdc_deleted_at timestamptz, _sdc_sequence bigint", (None,), (NOON,), True),
    "fivetran": ("_fivetran_synced timestamptz, _fivetran_deleted boolean", (NOON, False), (NOON, True), False),
    "airbyte": ("_ab_cdc_deleted_at varchar, _ab_cdc_cursor bigint", (None,), (NOON,), True),
    "airbyte-postgres": ("_ab_cdc_deleted_at varchar, _ab_cdc_lsn numeric", (None,), (NOON,), True),
    "snowflake-kafka": ("__deleted text, record_metadata bigint", ("false",), ("true",), True),
    "peerdb": ("_peerdb_is_deleted boolean, _peerdb_version bigint", (False,), (True,), True),
    "clickhouse": ("is_deleted smallint, _version numeric(20)", (0,), (1,), True),
}


def test_each_loader_s_soft_deletes_repeats_and_own_columns(sweep, mysql, postgres):
    assert LOADERS.keys() == PRESETS.keys()
    tables = {name.replace("-", "_"): {"loader": name} for name in LOADERS}
    for name, (columns, live, deleted, appends) in zip(tables, LOADERS.values(), strict=True):
        source = [(id_, NOON, 5) for id_ in (1, 2, 3)]
        fill(mysql, name, "id int PRIMARY KEY, updated_at datetime, amount int", source)
        rows = [(1, NOON, 5, *live), (2, NOON, 5, *deleted), (3, NOON, 5, *live), (4, NOON, 5, *deleted)]
        if appends:
            earlier = [(id_, MORNING, 4, *live, 9) for id_ in (1, 2, 4)]
            rows = [*earlier, *((*row, 10) for row in [*rows, rows[2]])]
        fill(postgres, name, f"id int, updated_at timestamp, amount int, {columns}", rows)
    outcome = sweep(mysql, postgres, compare_columns="all", tables=tables)
    assert outcome.findings == {name: {"2": "missing"} for name in tables}
    assert {outcome.counts(name, "source_rows", "warehouse_rows") for name in tables} == {(3, 2)}


def test_scope_leaves_out_the_rows_that_the_warehouse_has_let_go(sweep, mysql, postgres):
    recent, old = (str(datetime.now(UTC) - timedelta(days=days))[:19] for days in (1, 60))
    fill_orders(mysql, postgres, [(1, recent), (2, recent), (3, old), (4, None)], [(1, recent), (5, old), (6, recent)])
    outcome = sweep(mysql, postgres, scope={"column": "updated_at", "newer_than": "30d"})
    assert outcome.findings == {"orders": {"2": "missing", "4": "missing", "6": "extra"}}


def test_deletes_can_be_ignored(sweep, mysql, postgres):
    fill_orders(mysql, postgres, [1, 2], [1, 3, 3])
    assert sweep(mysql, postgres, deletes="ignore").findings == {"orders": {"2": "missing"}}


def test_a_timezone_applies_to_its_database_s_wall_clocks(sweep, mysql, postgres):
    fill(mysql, "orders", "id int PRIMARY KEY, updated_at datetime", [(1, NOON), (2, "2026-07-01 12:00:00"), (3, NOON)])
    held = [(1, "2026-03-01 11:00Z"), (2, "2026-07-01 10:00Z"), (3, "2026-03-01 12:00Z")]
    fill(postgres, "orders", "id int PRIMARY KEY, updated_at timestamptz", held)
    assert sweep({"url": mysql.url, "timezone": "Europe/Berlin"}, postgres).findings == {"orders": {"3": "stale"}}


def test_a_table_with_no_key_is_compared_by_row_count(sweep, mysql, postgres):
    for table, held in (("short", 1), ("whole", 3), ("doubled", 6)):
        fill(mysql, table, "line text", [("a",)] * 3)
        fill(postgres, table, "line text", [("a",)] * held)
    outcome = sweep(mysql, postgres)
    found = {table: outcome.counts(table, "missing", "extra") for table in outcome.tables}
    assert found == {"short": (2, 0), "whole": (0, 0), "doubled": (0, 3)}
    assert "compared by row count" in outcome.tables["whole"]["blind_spots"][0]
    assert outcome.status == 1


def test_a_table_with_no_updated_at_is_compared_by_presence(sweep, mysql, postgres):
    fill(mysql, "tags", "id int PRIMARY KEY, name text", [(1, "new"), (2, "b")])
    fill(postgres, "tags", "id int PRIMARY KEY, name text", [(1, "old"), (3, "c")])
    outcome = sweep(mysql, postgres)
    assert outcome.findings == {"tags": {"2": "missing", "3": "extra"}}
    assert "compared by presence" in outcome.tables["tags"]["blind_spots"][0]


def test_a_table_that_cannot_be_checked_stops_no_other(sweep, mysql, postgres):
    fill(mysql, "absent", "id int PRIMARY KEY", [(1,)])
    fill(mysql, "garbled", "id int PRIMARY KEY, updated_at datetime", [(id_, NOON) for id_ in range(9)])
    fill(postgres, "garbled", "id int, updated_at text", [(id_, "1 March") for id_ in range(9)])
    fill(mysql, "odd", "id int PRIMARY KEY, updated_at datetime", [(1, NOON), (2, NOON), (3, NOON)])
    fill(postgres, "odd", "id int, updated_at text", [(1, NOON), (2, "1 March"), (3, "1 March")])
    outcome = sweep(mysql, postgres)
    assert outcome.status == 2
    assert outcome.findings == {"odd": {"2": "stale", "3": "stale"}}
    assert "the warehouse shows no table public.absent" in outcome.tables["absent"]["error"]
    assert "neither ISO-8601 times nor numbers in the warehouse" in outcome.tables["garbled"]["error"]
    assert {outcome.counts(table, "judging", "diff_percent") for table in ("absent", "garbled")} == {(False, None)}


def test_mongodb_against_a_sql_warehouse(sweep, mongo, postgres):
    noon, ids = datetime(2026, 3, 1, 12), [ObjectId(f"{n:024x}") for n in range(6)]
    held = [ids[0], ids[1], ids[2], ids[3], 17, "text"]
    mongo.db.orders.insert_many({"_id": id_, "updated_at": noon, "total": 2.5} for id_ in held)
    rows = [(str(id_), NOON, 2.5) for id_ in (ids[0], ids[5], 17, "text")]
    rows += [(str(ids[2]), MORNING, 2.5), (str(ids[3]), NOON, 3)]
    fill(postgres, "orders", "id text PRIMARY KEY, updated_at timestamptz, total numeric", rows)
    expected = {str(ids[n]): state for n, state in ((1, "missing"), (2, "stale"), (3, "differs"), (5, "extra"))}
    assert sweep(mongo, postgres, compare_columns="all").findings == {"orders": expected}
