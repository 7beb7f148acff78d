"""What `repair` prints, on real databases and real Debezium."""

import json
from uuid import UUID

import pytest
from bson import ObjectId

from reconciler.core.catalogue import Column, Kind
from reconciler.repair import signals
from tests.cli.invoking import reconciler
from tests.cli.running import running
from tests.stack.loader import Loader
from tests.stack.server import unique_name
from tests.stack.waiting import wait_for
from tests.web.scripted import ID, NAME, Scripted, served

pytestmark = pytest.mark.stack

SIGNALS = "CREATE TABLE signals (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text)"
ODD_NAMES = ["it's", "back\\", "\\') OR 1=1 -- ", "?", "%s {x} $1", "two\nlines", "é😀", ""]
AN_UUID = "0b8f6f0e-5b1c-4a5e-9d0a-3c2f1e4d5a6b"
# A column's type in MySQL and in PostgreSQL, as we type it, a key as we show it, and its row and a neighbour in SQL.
KINDS = [
    ("bigint unsigned", "numeric", Column("k", Kind.DECIMAL), "18446744073709551000", "18446744073709551000", "1"),
    ("decimal(6,2)", "numeric(6,2)", Column("k", Kind.DECIMAL, scale=2), "-12.50", "-12.5", "12.5"),
    ("boolean", "boolean", Column("k", Kind.BOOL), "true", "true", "false"),
    ("binary(2)", "bytea", Column("k", Kind.BINARY), "6162", "'ab'", "'ac'"),
    ("char(36)", "uuid", Column("k", Kind.UUID), AN_UUID, f"'{AN_UUID}'", f"'{UUID(int=1)}'"),
    ("char(5)", "char(5)", Column("k", Kind.TEXT, length=5, padded=True), "K9", "'K9'", "'K90'"),
    ("date", "date", Column("k", Kind.DATE), "2026-03-01", "'2026-03-01'", "'2026-03-02'"),
    ("time(6)", "time", Column("k", Kind.TIME), "3661000001", "'01:01:01.000001'", "'01:01:01'"),
    (
        "datetime(6)",
        "timestamp",
        Column("k", Kind.TIMESTAMP),
        "2026-03-01T10:00:00.000001Z",
        "'2026-03-01 10:00:00.000001'",
        "'2026-03-01 10:00:00'",
    ),
    (
        "timestamp",
        "timestamptz",
        Column("k", Kind.TIMESTAMP, zoned=True),
        "2026-03-01T10:00:00.000000Z",
        "'2026-03-01 10:00:00+00:00'",
        "'2026-03-01 08:00:00+00:00'",
    ),
    ("int", "int", Column("k", Kind.INT), None, "NULL", "0"),
]


def rows_named(database, columns, keys, *session):
    service = Scripted()
    service.add("t", columns, database.scheme)
    for key in keys:
        service.find("t", *key)
    signal = signals.repair(service, service.tables()[0], 1000, whole_table=False).signal
    with database.connect() as connection, connection.cursor() as cursor:
        for statement in session:
            cursor.execute(statement)
        cursor.execute(
            f"SELECT n FROM t WHERE n > 0 AND {signal['data']['additional-conditions'][0]['filter']} ORDER BY n"
        )
        return [n for (n,) in cursor.fetchall()]


@pytest.fixture(params=["mysql", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def test_the_filter_names_exactly_the_key_of_each_kind(database):
    is_mysql = database.scheme == "mysql"
    for in_mysql, in_postgres, column, shown, row, neighbour in KINDS:
        database.execute("DROP TABLE IF EXISTS t")
        database.execute(f"CREATE TABLE t (n int, k {in_mysql if is_mysql else in_postgres})")
        database.execute(f"INSERT INTO t VALUES (1, {row}), (2, {neighbour})")
        zone = "SET time_zone = '+02:00'" if is_mysql else "SET TIME ZONE 'Africa/Cairo'"
        assert rows_named(database, (column,), [[shown]], zone) == [1], in_postgres


def test_odd_text_stays_text_in_any_quoting_mode(database):
    is_mysql = database.scheme == "mysql"
    quoted = '`or``d"er`' if is_mysql else '"or`d""er"'
    database.execute(f"CREATE TABLE t (n int, id int, {quoted} varchar(50))" + " CHARSET utf8mb4" * is_mysql)
    rows = [(n, 7, name) for n, name in enumerate(ODD_NAMES, 1)]
    database.executemany("INSERT INTO t VALUES (%s, %s, %s)", [*rows, (99, 7, "other"), (98, 8, "?"), (0, 7, "?")])
    modes = ["SET sql_mode = ''", "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'"]
    for mode in modes if is_mysql else [f"SET standard_conforming_strings = {value}" for value in ("on", "off")]:
        found = rows_named(database, (ID, Column('or`d"er', Kind.TEXT)), [["7", name] for name in ODD_NAMES], mode)
        assert found == [n for n, _, _ in rows]


def test_the_signal_heals_the_findings(mysql, postgres, kafka, connect, tmp_path):
    mysql.execute(SIGNALS)
    mysql.execute(
        "CREATE TABLE items (id int, name varchar(50), updated_at datetime(6), PRIMARY KEY (id, name)) CHARSET utf8mb4"
    )
    postgres.execute("CREATE TABLE items (id int, name text, updated_at timestamp, PRIMARY KEY (id, name))")
    signal_topic, acks = unique_name("signals"), unique_name("acks")
    kafka.create_topic(signal_topic, 1)
    kafka.create_topic(acks, 1)
    channels = {"signal_enabled_channels": "source,kafka", "signal_poll_interval_ms": "200"}
    channels |= {"signal_kafka_topic": signal_topic, "signal_kafka_bootstrap_servers": kafka.bootstrap}
    source = connect.capture(
        mysql, signal_data_collection=f"{mysql.name}.signals", incremental_snapshot_chunk_size="3", **channels
    )
    kafka.create_topic(source.topic("items"), 1)
    pipeline = {"source": mysql.url, "warehouse": postgres.url, "changes": source.prefix + ".{schema}.{table}"}
    pipeline |= {"acks": acks, "include": "items", "grace": "1s", "sweep": False}
    with (
        Loader(kafka, postgres, source.topic("items"), acks, drop=lambda c: c.id[0] == 1 or c.op == "u") as loader,
        running(tmp_path, {"kafka": kafka.settings, "pipelines": {"shop": pipeline}}) as daemon,
    ):
        mysql.executemany(
            "INSERT INTO items VALUES (%s, %s, now(6))", [(n, name) for n in (1, 2) for name in ODD_NAMES]
        )
        mysql.execute("UPDATE items SET updated_at = now(6) WHERE id = 2 AND name = '?'")
        wait_for(lambda: daemon.counts("items", "missing", "stale") == (len(ODD_NAMES), 1), "the findings")
        loader.drop, loaded = None, loader.loaded

        done = reconciler("repair", "shop.items", "--url", daemon.url)
        assert f"-k {source.prefix}\n" in done.err
        producer = kafka.producer()
        producer.produce(signal_topic, done.out, source.prefix)
        producer.flush(30)

        wait_for(lambda: daemon.counts("items", "diff_count", "in_flight") == (0, 0), "the findings to heal")
        assert loader.loaded - loaded == len(ODD_NAMES) + 1
    assert sorted(postgres.query("SELECT * FROM items")) == sorted(mysql.query("SELECT * FROM items"))


def sent_again(kafka, topic, count):
    def snapshot_keys():
        events = [(json.loads(m.key()), json.loads(m.value())) for m in kafka.read(topic)]
        keys = [key for key, event in events if event["source"]["snapshot"] == "incremental"]
        return keys if len(keys) >= count else None

    return wait_for(snapshot_keys, f"the incremental snapshot on {topic}")


def test_postgres_takes_the_signal_from_a_table(postgres, kafka, connect):
    table = "Odd$Items"
    postgres.execute(SIGNALS)
    postgres.execute(f'CREATE TABLE "{table}" (name text PRIMARY KEY)')
    postgres.executemany(f'INSERT INTO "{table}" VALUES (%s)', [(name,) for name in [*ODD_NAMES, "other"]])
    source = connect.capture(postgres, signal_data_collection="public.signals", incremental_snapshot_chunk_size="3")
    service = Scripted()
    service.add(table, (NAME,), "postgresql", "public")
    for name in ODD_NAMES:
        service.find(table, name)
    with served(service) as daemon:
        postgres.execute(reconciler("repair", table, "--signal-table", "public.signals", "--url", daemon.url).out)
    keys = sent_again(kafka, source.topic(table.replace("$", "_")), len(ODD_NAMES))
    assert sorted(key["name"] for key in keys) == sorted(ODD_NAMES)


def test_mongodb_takes_the_signal_for_each_type_of_id(mongo, kafka, connect):
    lost = {
        "oids": [ObjectId(), ObjectId()],
        "numbers": [7, 2**40],
        "names": ['{"$ne": null}', "it's \\", "7"],
    }
    others = {"oids": ObjectId(), "numbers": 8, "names": "other"}
    service = Scripted()
    mongo.db.create_collection("signals")
    for name, ids in lost.items():
        mongo.db[name].insert_many([{"_id": value} for value in [*ids, others[name]]])
        service.add(name, (Column("_id", Kind.ANY),), "mongodb", mongo.name)
        for value in ids:
            service.find(name, str(value))
    source = connect.capture(mongo, signal_data_collection=f"{mongo.name}.signals")
    with served(service) as daemon:
        for name, ids in lost.items():
            printed = reconciler("repair", name, "--signal-table", f"{mongo.name}.signals", "--url", daemon.url).out
            mongo.db.signals.insert_one(json.loads(printed.partition(".insertOne(")[2].removesuffix(");\n")))
            assert len(sent_again(kafka, source.topic(name), len(ids))) == len(ids)
