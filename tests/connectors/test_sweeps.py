"""`reconciler sweep` from MongoDB, and into the column stores and the tables that loaders make."""

import json
import sqlite3
from contextlib import closing
from uuid import UUID

import duckdb
import pytest
from bson import Binary, Int64, ObjectId

from reconciler.config.loaders import PRESETS
from tests.cli.invoking import reconciler
from tests.connectors.bigquery_emulator import bigquery, bigquery_server  # noqa: F401
from tests.connectors.test_clickhouse import clickhouse, engine  # noqa: F401
from tests.connectors.test_mongodb import A_UUID, EVERY_TYPE, HEX, MICROS, MOMENT

NOW, BEFORE = "'2026-03-01 10:00:00.000001'", "'2026-03-01 10:00:00'"
PLANTED = {("orders", "2"): "stale", ("orders", "3"): "missing", ("orders", "4"): "extra"}


@pytest.fixture
def findings(tmp_path):
    def sweep(source, warehouse, **settings):
        pipeline = {"source": source, "warehouse": warehouse, "grace": "0s", **settings}
        (tmp_path / "config.yaml").write_text(json.dumps({"pipelines": {"shop": pipeline}}))
        done = reconciler("sweep", "-c", tmp_path / "config.yaml", "--json", "--keys")
        assert done.status == 1, done
        return {(found["table"].removeprefix("shop."), *found["key"]): found["state"] for found in done.json["keys"]}

    return sweep


@pytest.fixture
def orders(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as source:
        source.executescript(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, updated_at TIMESTAMP);"
            f"INSERT INTO orders VALUES (1, {NOW}), (2, {NOW}), (3, {NOW})"
        )
    return f"sqlite:///{tmp_path / 'shop.db'}"


# Each loader's own columns, then their values for an old version, for the current one, and for a delete.
LOADED = {
    "debezium": ("__deleted text", None, "'false'", "'true'"),
    "fivetran": ("_fivetran_deleted boolean", None, "false", "true"),
    "stitch": ("_sdc_sequence bigint, _sdc_deleted_at timestamptz", "9, NULL", "10, NULL", f"11, {NOW}"),
    "airbyte": ("_ab_cdc_cursor bigint, _ab_cdc_deleted_at text", "9, NULL", "10, NULL", f"11, {NOW}"),
    "airbyte-postgres": ("_ab_cdc_lsn numeric, _ab_cdc_deleted_at text", "9, NULL", "10, NULL", f"11, {NOW}"),
    "snowflake-kafka": ("record_metadata bigint, __deleted text", "9, 'false'", "10, 'false'", "11, 'true'"),
    "peerdb": ("_PEERDB_VERSION bigint, _PEERDB_IS_DELETED boolean", "9, false", "10, false", "11, true"),
    "clickhouse": ("_version ubigint, is_deleted utinyint", "9, 0", "10, 0", "11, 1"),
}


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_sees_through_old_versions_and_soft_deletes(preset, orders, findings, tmp_path):
    columns, old, current, deleted = LOADED[preset]
    rows = [(1, NOW, current), (2, BEFORE, current), (3, NOW, deleted), (4, NOW, current), (5, NOW, deleted)]
    rows += [(1, BEFORE, old), (1, NOW, current), (3, NOW, current), (5, NOW, old)] if old else []
    with duckdb.connect(tmp_path / "dwh.duckdb") as warehouse:
        warehouse.execute(f"CREATE TABLE orders (id int, updated_at timestamp, {columns})")
        warehouse.execute("INSERT INTO orders VALUES " + ", ".join("({}, {}, {})".format(*row) for row in rows))
    assert findings(orders, f"duckdb:///{tmp_path / 'dwh.duckdb'}", loader=preset) == PLANTED


@pytest.mark.slow
def test_clickhouse_as_its_sinks_fill_it(orders, findings, clickhouse):  # noqa: F811
    clickhouse.execute(
        "CREATE TABLE orders (id Int32, updated_at DateTime64(6, 'UTC'), _version UInt64, is_deleted UInt8) "
        "ENGINE = ReplacingMergeTree(_version, is_deleted) ORDER BY id",
        "SYSTEM STOP MERGES orders",
        "INSERT INTO orders VALUES " + ", ".join(f"({key}, {BEFORE}, 1, 0)" for key in range(1, 6)),
        f"INSERT INTO orders VALUES (1, {NOW}, 2, 0), (3, {NOW}, 2, 1), (5, {NOW}, 2, 1)",
    )
    assert findings(orders, clickhouse.url, loader="clickhouse") == PLANTED


@pytest.mark.stack
def test_bigquery(orders, findings, bigquery):  # noqa: F811
    bigquery.execute("CREATE TABLE orders (id INT64, updated_at TIMESTAMP)")
    rows = ", ".join(f"({key}, TIMESTAMP {time})" for key, time in ((1, NOW), (2, BEFORE), (4, NOW)))
    bigquery.execute(f"INSERT INTO orders VALUES {rows}")
    assert findings(orders, bigquery.url) == PLANTED


def test_mongodb_with_every_type_of_id_in_one_collection(mongo, postgres, findings):
    ids = {shown: value for value, shown in EVERY_TYPE if shown is not None}
    postgres.execute("CREATE TABLE synced (_id text, updated_at timestamptz); CREATE TABLE late (LIKE synced)")
    for name, time in ("synced", MOMENT), ("late", MOMENT.replace(microsecond=28_000)):
        mongo.db[name].insert_many({"_id": value, "updated_at": MOMENT} for value in ids.values())
        postgres.executemany(f"INSERT INTO {name} VALUES (%s, %s)", [(shown, time) for shown in ids])
    assert findings(mongo.url, postgres.url) == {("late", shown): "stale" for shown in ids}


def test_mongodb_ids_in_columns_of_their_own_types(mongo, postgres, findings):
    cases = {
        "uuid": (Binary.from_uuid(UUID(A_UUID)), A_UUID, A_UUID),
        "bytea": (ObjectId(HEX), bytes.fromhex(HEX), HEX),
        "bigint": (Int64(2**62), 2**62, str(2**62)),
        "numeric": (2.5, "2.50", "2.5"),
        "timestamptz": (MOMENT, MOMENT, "2024-03-10T02:30:00.029000Z"),
    }
    for declared, (value, held, _) in cases.items():
        for name, time in (f"synced_{declared}", MOMENT), (f"late_{declared}", None):
            mongo.db[name].insert_one({"_id": value, "updatedAt": MOMENT})
            postgres.execute(f"CREATE TABLE {name} (id {declared}, updated_at timestamptz)")
            postgres.execute(f"INSERT INTO {name} VALUES (%s, %s)", (held, time))
    assert findings(mongo.url, postgres.url) == {(f"late_{name}", case[2]): "stale" for name, case in cases.items()}


def test_mongodb_with_a_nested_or_an_absent_updated_at(mongo, postgres, findings):
    times = [{"updated_at": MOMENT}, {"updated_at": MICROS // 1_000}, {}, None, {"updated_at": MOMENT}]
    mongo.db.nested.insert_many({"_id": key, "meta": meta} for key, meta in enumerate(times))
    mongo.db.timeless.insert_many([{"_id": 1}, {"_id": 2}])
    postgres.execute("CREATE TABLE nested (_id int, meta_updated_at timestamptz); CREATE TABLE timeless (_id int)")
    postgres.executemany("INSERT INTO nested VALUES (%s, %s)", enumerate([MOMENT, MOMENT, None, None, None]))
    postgres.execute("INSERT INTO timeless VALUES (1)")
    assert findings(mongo.url, postgres.url) == {("nested", "4"): "stale", ("timeless", "2"): "missing"}
