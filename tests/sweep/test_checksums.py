"""Checksums find what a pull finds, on real servers, and pull little else."""

import json
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random
from uuid import UUID

import duckdb
import pytest

from connectors.postgresql.checksums import PostgreSQLHashing
from reconciler.sweep import checksums
from tests.sweep.sweeping import NOON, fill, fill_orders

pytestmark = pytest.mark.usefixtures("small_ranges")

ROWS = 1000
START = datetime(2026, 3, 1)
MICROSECOND = timedelta(microseconds=1)
LETTERS = "aAbBzZ_-é0 ,\"'"
"""MySQL's binary collation and PostgreSQL's en-US sort these differently."""
TEXT = "varchar(40) COLLATE utf8mb4_0900_bin"


def word(random):
    return "".join(random.choices(LETTERS, k=random.randrange(4)))


KEYS = {  # Each part's type in MySQL and in PostgreSQL, and the key of row n.
    "counted": ([("int", "int")], lambda n, random: (n - 300,)),
    "sparse": ([("bigint", "bigint")], lambda n, random: (random.randrange(-(2**63), 2**63),)),
    "wide": ([("bigint unsigned", "numeric(20)")], lambda n, random: (2**64 - 1 - n,)),
    "worded": ([(TEXT, "text")], lambda n, random: (f"{word(random)}{n}",)),
    "paired": ([("int", "bigint"), (TEXT, "text")], lambda n, random: (n // 150, f"{word(random)}{n}")),
    "uuids": ([("char(36)", "uuid")], lambda n, random: (str(UUID(int=random.getrandbits(128))),)),
    "bytes": ([("binary(4)", "bytea")], lambda n, random: (random.randbytes(1) + n.to_bytes(2) + b"\0",)),
    "timed": ([("datetime(6)", "timestamp")], lambda n, random: (START + n * 300_001 * MICROSECOND,)),
}
VALUES = {
    "updated_at": ("datetime(6)", "timestamptz", lambda random: START + random.randrange(10**13) * MICROSECOND),
    "amount": ("decimal(12,2)", "numeric", lambda random: Decimal(random.randrange(-5000, 5000)) / 10),
    "note": ("text", "text", word),
    "city": ("char(9)", "varchar(9)", lambda random: word(random).rstrip()),
    "quantity": ("int unsigned", "bigint", lambda random: random.randrange(2**32)),
    "weight": ("double", "float8", lambda random: random.choice([2.0, random.random()])),
    "born": ("date", "date", lambda random: date(1, 1, 1) + timedelta(random.randrange(3_652_000))),
    "seen": ("datetime(6)", "timestamp", lambda random: datetime.min + random.randrange(3 * 10**17) * MICROSECOND),
    "photo": ("blob", "bytea", lambda random: random.randbytes(3)),
    "extras": ("json", "jsonb", lambda random: json.dumps({"b": word(random), "a": [1]})),
}


def plant(rows, random, versioned_only):
    """Changes some of the warehouse's rows, each a list of a key and then VALUES. Returns the keys that now differ."""
    before = {row[0]: [list(row)] for row in rows}
    starts = iter(random.sample(range(0, len(rows) - 8, 8), 8))

    def shift(errors):
        for row, error in zip(rows[next(starts) :], errors, strict=False):
            row[1] = (row[1] or START) + error * MICROSECOND

    shift([1])
    shift([1, 1, 1, 1])
    shift([1, -1, -1, 1, -1, 1, 1, -1])  # These cancel in a sum of any polynomial of the second degree.
    shift([2**31 - 1, 2**32])
    for column in (1, 1 if versioned_only else random.randrange(2, 1 + len(VALUES))):
        first, second = rows[(start := next(starts))], rows[start + 1]
        first[column], second[column] = second[column], first[column]
    rows[next(starts)][1 if versioned_only else random.randrange(1, 1 + len(VALUES))] = None
    start = next(starts)
    rows[start + 1] = list(rows[start])  # One row twice and its neighbour lost, so that the count stays right.
    after = {}
    for row in rows:
        after.setdefault(row[0], []).append(row)
    return {key for key in before if before[key] != after.get(key)}


def create(database, index, name, rows, primary):
    key = [f"k{place}" for place in range(len(KEYS[name][0]))]
    columns = [f"{part} {types[index]}" for part, types in zip(key, KEYS[name][0], strict=True)]
    columns += [f"{column} {types[index]}" for column, types in VALUES.items()]
    columns += [f"PRIMARY KEY ({', '.join(key)})"] * primary
    fill(database, name, ", ".join(columns), [(*row[0], *row[1:]) for row in rows])
    if not primary and len(name) % 2:
        database.execute(f"CREATE INDEX {name}_key ON {name} (k0)")
    database.execute(f"ANALYZE {'' if index else 'TABLE '}{name}")


def told(outcome):
    names = ("verdict", "gaps", "source_rows", "warehouse_rows", "diff_count", "unverified", "explanations", "error")
    return outcome.findings, {table: outcome.counts(table, *names) for table in outcome.tables}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_checksum_and_pull_agree(local, mysql, postgres, reads, monkeypatch, seed):
    random, versioned_only, flipped = Random(seed), seed == 0, seed == 2
    source, warehouse = (postgres, mysql) if flipped else (mysql, postgres)
    planted = {}
    for name, (_, key_of) in KEYS.items():
        values = [value for _, _, value in VALUES.values()]
        rows = [
            [key_of(n, random), *(v(random) if random.random() > 0.1 else None for v in values)] for n in range(ROWS)
        ]
        create(source, int(flipped), name, rows, primary=True)
        planted[name] = plant(rows, random, versioned_only)
        create(warehouse, int(not flipped), name, rows, primary=False)
    settings = {} if versioned_only else {"compare_columns": "all"}

    with monkeypatch.context() as patch:
        patch.setattr(checksums, "compares_as_read", lambda plan: False)  # So that only checksums can pass a row.
        summed = local(source, warehouse, sweep={"method": "checksum"}, **settings)
    equal_rows = {name: sum(equal for equal, _ in reads[name]) for name in KEYS}
    for method in ("pull", "auto"):
        assert told(local(source, warehouse, sweep={"method": method}, **settings)) == told(summed)
    assert {name: len(summed.findings[name]) for name in KEYS} == {name: len(planted[name]) for name in KEYS}
    assert all(summed.counts(name, "source_rows", "warehouse_rows", "gaps") == (ROWS, ROWS, []) for name in KEYS)
    assert min(equal_rows.values()) > ROWS / 2, equal_rows


def test_values_that_only_look_alike_are_told_apart(local, mysql, postgres):
    cases = {
        "zero_date": ("datetime", "0000-00-00", "timestamp", None),
        "no_such_day": ("datetime", "2025-02-31", "timestamp", "2025-03-03"),
        "infinite": ("datetime", "0000-00-00", "timestamp", "infinity"),
        "far_future": ("datetime(6)", "9999-12-31 23:59:59.999998", "timestamp", "9999-12-31 23:59:59.999999"),
        "empty": ("text", "", "text", None),
        "spaced": ("varchar(5)", "a ", "varchar(5)", "a"),
        "cased": ("varchar(5)", "a", "varchar(5)", "A"),
        "zeros": ("decimal(9,0)", "100", "numeric", "1"),
        "nought": ("int", 0, "int", None),
        "truth": ("tinyint(1)", 2, "boolean", True),
        "padded": ("varbinary(4)", b"a\0", "bytea", b"a"),
    }
    with mysql.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SET sql_mode = 'ALLOW_INVALID_DATES'")
        for name, (old_type, old, new_type, new) in cases.items():
            cursor.execute(f"CREATE TABLE t_{name} (id int PRIMARY KEY, value {old_type})")
            cursor.execute(f"INSERT INTO t_{name} VALUES (1, %s)", [old])
            fill(postgres, f"t_{name}", f"id int, value {new_type}", [(1, new)])
    fill(mysql, "moved", "id int PRIMARY KEY, a text, b text", [(1, 'x","', "y")])
    fill(postgres, "moved", "id int, a text, b text", [(1, "x", '","y')])
    summed, pulled = (
        local(mysql, postgres, sweep={"method": method}, compare_columns="all") for method in ("checksum", "pull")
    )
    assert told(summed) == told(pulled)
    assert len(summed.findings) >= len(cases) - 1


def test_rows_that_are_alike_and_still_wrong_are_not_summed_away(local, mysql, postgres):
    for database in (mysql, postgres):
        fill(database, "twice", "id int", [(1,), (1,)])
    fill(mysql, "marked", "id int PRIMARY KEY", [(1,)])
    fill(postgres, "marked", "id int, gone boolean", [(1, True)])
    fill_orders(mysql, postgres, [1], [1], "zoned")
    tables = {"twice": {"key": ["id"]}, "marked": {"loader": {"deleted_when": "gone"}}}
    outcome = local({"url": mysql.url, "timezone": "Asia/Tokyo"}, postgres, sweep={"method": "checksum"}, tables=tables)
    assert outcome.findings["marked"] == {"1": "missing"}
    assert outcome.findings["zoned"] == {"1": "stale"}
    assert outcome.counts("twice", "unverified") == (1,)


def test_times_are_summed_at_the_coarser_precision(local, mysql, postgres, reads):
    fill(mysql, "orders", "id int PRIMARY KEY, updated_at datetime(6)", [(n, f"{NOON}.123456") for n in range(50)])
    fill(postgres, "orders", "id int, updated_at timestamp(3)", [(n, f"{NOON}.123") for n in range(50)])
    assert local(mysql, postgres).status == 0
    assert reads["orders"] == [(50, 0)]


def test_auto_pulls_where_most_buckets_differ_and_sums_again_after(local, mysql, postgres, reads, monkeypatch):
    monkeypatch.setattr(checksums, "compares_as_read", lambda plan: False)
    wrong = range(1000, 2500)
    fill_orders(mysql, postgres, range(5000), [(n, "2026-01-01") if n in wrong else n for n in range(5000)])
    postgres.execute("CREATE INDEX ON orders (id)")
    assert local(mysql, postgres).counts("orders", "stale", "source_rows") == (len(wrong), 5000)
    ranges = reads["orders"]
    assert ranges[0][1] == ranges[-1][1] == 0
    assert sum(pulled for _, pulled in ranges) < 2 * (len(wrong) + 1800)


@pytest.mark.parametrize("order", ["id", "id DESC"])
def test_equal_rows_that_were_pulled_are_not_joined_and_count_the_same(local, mysql, postgres, reads, order):
    source = [(n, None if n % 11 == 0 else NOON) for n in range(900)]
    warehouse = [(n, "2026-01-01" if n % 7 == 0 else at) for n, at in source if n < 400 or n % 9]
    fill_orders(
        mysql,
        postgres,
        source,
        sorted([*warehouse, (899, NOON), (-1, NOON)], reverse="DESC" in order, key=lambda row: row[0]),
    )
    short = local(mysql, postgres)
    assert sum(equal for equal, _ in reads["orders"]) > 500
    assert told(short) == told(local(mysql, postgres, sweep={"method": "pull"}))


def test_auto_pulls_from_a_server_that_lacks_a_function(local, mysql, postgres, monkeypatch):
    monkeypatch.setattr(PostgreSQLHashing, "micros", lambda self, value, column: f"no_such_function({value})")
    fill_orders(mysql, postgres, [1, 2], [1])
    assert local(mysql, postgres).findings == {"orders": {"2": "missing"}}
    assert "no_such_function" in local(mysql, postgres, sweep={"method": "checksum"}).tables["orders"]["error"]


@pytest.mark.parametrize("origin", [False, True], ids=["one key", "origin"])
def test_merged_and_filtered_tables_are_swept_in_ranges(local, mysql, postgres, reads, origin):
    for shard in range(2):
        rows = [(n, n % 3, NOON) for n in range(shard, 1500, 2)]
        fill(mysql, f"orders_{shard}", "id int PRIMARY KEY, tenant int, updated_at datetime(6)", rows)
    held = [(n, n % 3, "2026-01-01" if n in (700, 702) else NOON, f"orders_{n % 2}") for n in range(2, 1502)]
    fill(postgres, "orders", "id int PRIMARY KEY, tenant int, updated_at timestamp, shard text", held)
    route = {"warehouse_table": "orders", "where": "tenant % 3 > 0"}
    route |= {"origin": {"column": "shard", "value": "{table}"}} if origin else {}
    summed, pulled = (
        local(mysql, postgres, sweep={"method": method}, tables={"orders_*": route}) for method in ("checksum", "pull")
    )
    assert told(summed) == told(pulled)
    assert summed.counts("orders", "missing", "stale", "extra", "source_rows", "gaps") == (1, 1, 1, 1000, [])
    assert len(reads["orders"]) > 4
    assert any(equal for equal, _ in reads["orders"]) != origin


def test_one_changed_value_costs_one_bucket(local, mysql, postgres, reads):
    random = Random(1)
    names = [name for name in VALUES if name != "extras"]  # MariaDB, which this also suits, holds JSON as text.
    rows = [[n, *(VALUES[name][2](random) for name in names)] for n in range(90)]
    for index, database in enumerate((mysql, postgres)):
        fill(database, "orders", "id int PRIMARY KEY, " + ", ".join(f"{n} {VALUES[n][index]}" for n in names), rows)
    postgres.execute("UPDATE orders SET quantity = quantity + 1 WHERE id = 7")
    outcome = local(mysql, postgres, compare_columns="all", sweep={"method": "checksum"})
    assert outcome.findings == {"orders": {"7": "differs"}}
    assert reads["orders"] == [(82, 16)]


def test_a_clean_sweep_loads_neither_arrow_nor_duckdb(local, mysql, postgres):
    """They would take a third of its time."""
    fill_orders(mysql, postgres, [1], [1])
    command = [sys.executable, "-X", "importtime", "-m", "reconciler", "sweep", "-c", local.config(mysql, postgres)]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not {"pyarrow", "duckdb"} & {line.rpartition(" ")[2] for line in imports.splitlines()}


def test_duckdb_sums_as_mysql_does(local, mysql, tmp_path, reads):
    columns = "id {} PRIMARY KEY, updated_at {}, amount decimal(9,{}), note text, photo blob, born date, paid boolean"
    rows = [(n, START + n * MICROSECOND, n, f'é"{n} ', b"\xfe\0", date(1815, 12, 10), n % 2 == 0) for n in range(500)]
    fill(mysql, "orders", columns.format("bigint unsigned", "datetime(6)", 2), rows)
    with duckdb.connect(tmp_path / "dwh.duckdb") as warehouse:
        warehouse.execute(f"CREATE TABLE orders ({columns.format('ubigint', 'timestamp', 4)})")
        warehouse.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        warehouse.execute("UPDATE orders SET note = trim(note) WHERE id = 7")
    outcome = local(mysql, f"duckdb:///{tmp_path}/dwh.duckdb", compare_columns="all", sweep={"method": "checksum"})
    assert outcome.findings == {"orders": {"7": "differs"}}
    assert sum(equal for equal, _ in reads["orders"]) > 450
