"""ClickHouse's engine runs in this process, through chDB."""

import socket
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import msgspec
import pytest

from connectors.sql.columnar import escaped
from reconciler.core.catalogue import Kind
from reconciler.core.errors import DatabaseError
from tests.connectors.sql_tables import SqlContract, described, fetched, opened, scanned
from tests.stack.server import unique_name

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    import clickhouse_connect

    path = tmp_path_factory.mktemp("chdb")
    client = clickhouse_connect.get_client(interface="chdb", path=str(path))
    yield client, path
    client.close()


class Warehouse:
    def __init__(self, client, path):
        self.client, self.name = client, unique_name("db")
        self.url = f"clickhouse:///{self.name}?chdb={path}"
        client.command(f"CREATE DATABASE {self.name}")
        client.database = self.name

    def execute(self, *statements):
        for statement in statements:
            self.client.command(statement)


@pytest.fixture
def clickhouse(engine):
    return Warehouse(*engine)


@pytest.fixture
def database(clickhouse):
    with opened(clickhouse.url) as database:
        yield database


class TestContract(SqlContract):
    types = {
        Kind.INT: "Int64",
        Kind.DECIMAL: "Decimal(20, 4)",
        Kind.FLOAT: "Float64",
        Kind.BOOL: "Bool",
        Kind.TEXT: "String",
        Kind.UUID: "UUID",
        Kind.DATE: "Date32",
        Kind.TIMESTAMP: "DateTime64(6, 'UTC')",
    }
    kinds = tuple(types)
    many_rows = 3000

    @pytest.fixture
    def url(self, clickhouse):
        self.clickhouse = clickhouse
        return clickhouse.url

    def quote(self, name):
        return escaped(name, "`")

    def create(self, name, columns, key):
        types = {c: self.types[kind] if c in key else f"Nullable({self.types[kind]})" for c, kind in columns.items()}
        engine = f"ReplacingMergeTree ORDER BY ({', '.join(key)})" if key else "MergeTree ORDER BY ()"
        listed = ", ".join(f"{self.quote(column)} {declared}" for column, declared in types.items())
        self.clickhouse.execute(f"CREATE TABLE {self.quote(name)} ({listed}) ENGINE = {engine}")

    def insert(self, name, columns, rows):
        texts = [[str(v) if isinstance(v, Decimal | UUID | date | float) else v for v in row] for row in rows]
        self.clickhouse.execute(
            f"INSERT INTO {self.quote(name)} SETTINGS precise_float_parsing = 1 SELECT * FROM "
            f"format(JSONCompactEachRow, '{', '.join(f'c{n} Nullable(String)' for n in range(len(columns)))}', "
            f"{escaped(msgspec.json.encode(texts).decode()[1:-1])})"
        )


TYPES = [
    ("UInt64", "18446744073709551000", {"kind": Kind.INT, "unsigned": True, "nullable": False}, 18446744073709551000),
    ("Int128", f"'{2**100}'", {"kind": Kind.DECIMAL}, str(2**100)),
    ("Float32", "7.654321", {"bits": 32}, 7.654321193695068),
    ("LowCardinality(Nullable(String))", "NULL", {"kind": Kind.TEXT, "nullable": True}, None),
    ("LowCardinality(String)", "'é'", {"kind": Kind.TEXT}, "é"),
    ("FixedString(5)", "'K9'", {"kind": Kind.TEXT, "length": 5}, "K9"),
    ("FixedString(16)", "x'ff'", {"kind": Kind.BINARY, "padded": True}, b"\xff" + bytes(15)),
    ("Enum8('Ok' = 1)", "'Ok'", {"kind": Kind.TEXT}, "Ok"),
    ("Array(Nullable(Int64))", "[1, NULL]", {"kind": Kind.ARRAY, "nullable": False}, "[1,null]"),
    ("Map(String, Int8)", "{'a': 1}", {"kind": Kind.JSON}, '{"a":1}'),
    ("Date", "'1970-01-03'", {"kind": Kind.DATE}, 2),
    ("DateTime('Asia/Tokyo')", "'1970-01-01 09:00:01'", {"scale": 0, "zoned": True}, 1_000_000),
    ("DateTime64(9, 'UTC')", "'1970-01-01 00:00:00.000001999'", {"scale": 6}, 1),
    ("SimpleAggregateFunction(max, Int8)", "3", {"kind": Kind.INT}, 3),
]


def test_each_type_is_read_exactly(clickhouse, database):
    columns = ", ".join(f"c{place} {case[0]}" for place, case in enumerate(TYPES))
    values = ", ".join(case[1] for case in TYPES)
    clickhouse.execute(f"CREATE TABLE t ({columns}) ORDER BY ()", f"INSERT INTO t VALUES ({values})")
    table = described(database)
    for column, (declared, _, facts, _) in zip(table.columns, TYPES, strict=True):
        assert {name: getattr(column, name) for name in facts} == facts, declared
    assert scanned(database, table) == [tuple(case[3] for case in TYPES)]


@pytest.mark.parametrize(
    ("engine_name", "changes", "key", "current"),
    [
        ("ReplacingMergeTree(v)", "(1, 2, 1)", ("id",), [(1, 2, 1)]),
        ("CollapsingMergeTree(sign)", "(1, 1, -1)", ("id",), []),
        ("MergeTree", "(1, 2, 1)", (), [(1, 1, 1), (1, 2, 1)]),
    ],
)
def test_rows_that_a_merge_would_remove_are_not_seen(clickhouse, database, engine_name, changes, key, current):
    clickhouse.execute(
        f"CREATE TABLE t (id Int8, v UInt8, sign Int8) ENGINE = {engine_name} ORDER BY id",
        "CREATE VIEW v AS SELECT * FROM t",
        "SYSTEM STOP MERGES t",
        "INSERT INTO t VALUES (1, 1, 1)",
        f"INSERT INTO t VALUES {changes}",
    )
    assert described(database).key == key
    for table in (*database.describe(clickhouse.name), database.describe_query("SELECT * FROM t")):
        assert sorted(scanned(database, table)) == sorted(fetched(database, table, [1])) == current
        assert database.count(table) == len(current)


def test_a_value_that_the_column_cannot_hold_matches_nothing(clickhouse, database):
    clickhouse.execute(
        "CREATE TABLE t (f FixedString(3), e Enum8('Ok' = 1), n UInt8, at DateTime('Asia/Tokyo')) ORDER BY f",
        "INSERT INTO t VALUES ('K9', 'Ok', 1, 0)",
    )
    table, epoch = described(database), datetime(1970, 1, 1)
    unfit = [["long", "Ok", 1, epoch], ["K9", "sad", 1, epoch], ["K9", "Ok", 257, epoch], ["K9", "Ok", 1, datetime.min]]
    assert fetched(database, table, *unfit) == []
    assert fetched(database, table, *unfit, ["K9", "Ok", 1, epoch]) == fetched(database, table, ["K9"]) != []


def test_bytes_in_a_string_are_an_error_that_names_the_column(clickhouse, database):
    clickhouse.execute("CREATE TABLE t (digest String) ORDER BY ()", "INSERT INTO t VALUES (x'ff')")
    with pytest.raises(DatabaseError, match="column digest cannot be read as text"):
        scanned(database, described(database))


def test_a_failure_in_the_middle_of_a_scan_is_no_short_result(database):
    query = database.describe_query("SELECT throwIf(number = 900000) AS n FROM numbers(1000000)")
    with pytest.raises(DatabaseError):
        scanned(database, query)


@pytest.mark.timeout(60)
def test_a_silent_http_server_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"clickhouse://reader:hunter2@127.0.0.1:{silent.getsockname()[1]}/shop?read_timeout=1"
        with opened(url) as database, pytest.raises(DatabaseError, match="timed out") as failure:
            database.schemas()
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("declared", ["DateTime('Asia/Tokyo')", "DateTime64(3)", "Date"])
def test_a_look_up_by_time_uses_the_sorting_key_and_finds_no_neighbour(clickhouse, database, declared):
    clickhouse.execute(
        f"CREATE TABLE t (at {declared}) ENGINE MergeTree ORDER BY at SETTINGS index_granularity = 10",
        "INSERT INTO t SELECT toDateTime(number * 86400, 'UTC') FROM numbers(1000)",
    )
    table = described(database)
    with database._session() as client:
        client.set_client_setting("max_rows_to_read", 50)
    second, early, late = datetime(1970, 1, 2), datetime(1969, 1, 1), datetime(9999, 1, 1)
    others = [early.date(), late.date()] if declared == "Date" else [early, late, datetime(1970, 1, 3, 0, 0, 0, 1)]
    wanted = [second.date() if declared == "Date" else second, *others]
    assert fetched(database, table, *([value] for value in wanted)) == [(1 if declared == "Date" else 86_400 * 10**6,)]


def test_the_null_of_a_variant_is_not_empty_text(clickhouse, database):
    clickhouse.execute(
        "CREATE TABLE t (id Int8, v Variant(String, Int64), d Dynamic) ENGINE MergeTree ORDER BY id",
        "INSERT INTO t VALUES (1, NULL, NULL), (2, '', ''), (3, 7, 7)",
    )
    assert scanned(database, described(database)) == [(1, None, None), (2, "", ""), (3, "7", "7")]


def test_a_dead_shard_is_never_skipped(database):
    setting = "SELECT value, changed FROM system.settings WHERE name = 'skip_unavailable_shards'"
    assert scanned(database, database.describe_query(setting)) == [("0", 1)]
