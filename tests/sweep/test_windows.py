"""A window or a scope is found by the databases, and gives what a full read gives."""

from datetime import UTC, datetime, timedelta

import pytest

from reconciler.sweep.methods import RangeReader
from tests.sweep.sweeping import fill, fill_counted, rows_read

START = datetime(2025, 1, 1)
ROWS = 100_000


def test_an_index_serves_a_window_and_a_row_in_it_on_one_side_is_stale(local, mysql, postgres, reads):
    fill_counted(mysql, postgres, ROWS, index="updated_at")
    postgres.execute(f"""
        ALTER TABLE orders DROP CONSTRAINT orders_pkey; CREATE INDEX ON orders (id);
        UPDATE orders SET updated_at = '2020-01-01' WHERE id IN (50001, 7);
        UPDATE orders SET updated_at = '{START + timedelta(seconds=50_050)}' WHERE id = 8;
        INSERT INTO orders VALUES (50002, '2020-01-01'); DELETE FROM orders WHERE id = 50003""")
    since, until = (f"{START + timedelta(seconds=n):%Y-%m-%dT%H:%M:%S}Z" for n in (50_000, 50_100))
    before = rows_read(mysql)
    outcome = local(mysql, postgres, "--since", since, "--until", until)
    assert rows_read(mysql) - before < ROWS / 100
    assert outcome.findings["orders"] == {"8": "stale", "50001": "stale", "50002": "duplicate", "50003": "missing"}
    assert outcome.counts("orders", "source_rows", "warehouse_rows", "gaps") == (101, 101, [])
    assert reads["orders"] == [(0, 202)]


def as_number(unit):
    return lambda moment: int(moment.replace(tzinfo=UTC).timestamp() * unit)


COLUMNS = {
    "plain": ("datetime(6)", "timestamp", lambda moment: moment),
    "zoned": ("timestamp NULL", "timestamptz", lambda moment: moment),
    "daily": ("date", "date", datetime.date),
    "seconds": ("int", "int", as_number(1)),
    "millis": ("bigint", "bigint", as_number(1000)),
}


@pytest.mark.slow
@pytest.mark.usefixtures("small_ranges")
@pytest.mark.parametrize("indexed", [False, True], ids=["no index", "index"])
def test_what_the_databases_find_is_what_a_full_read_finds(local, mysql, postgres, monkeypatch, reads, indexed):
    today = datetime.now(UTC).replace(tzinfo=None, hour=0, minute=0, second=0, microsecond=0)
    for name, (old_type, new_type, stored) in COLUMNS.items():
        rows = [(n, None if n % 97 == 0 else stored(today - timedelta(hours=n))) for n in range(1000)]
        fill(mysql, name, f"id int PRIMARY KEY, updated_at {old_type}" + ", KEY (updated_at)" * indexed, rows)
        moved = [(n, rows[999 - n][1] if n % 7 == 0 else moment) for n, moment in rows if n % 5]
        fill(postgres, name, "id int PRIMARY KEY, updated_at " + new_type, moved)
    source = {"url": mysql.url, "timezone": "Asia/Tokyo"}
    warehouse = {"url": postgres.url, "timezone": "Asia/Tokyo"}
    window = (
        "--since",
        f"{today - timedelta(hours=80):%Y-%m-%dT%H:%M}Z",
        "--until",
        f"{today - timedelta(1):%Y-%m-%d}",
    )

    def told():
        scope = {"column": "updated_at", "newer_than": f"{int(datetime.now(UTC).timestamp() - edge)}s"}
        outcomes = local(source, warehouse, *window), local(source, warehouse, scope=scope)
        return [(o.findings, [o.counts(t, "source_rows", "warehouse_rows", "gaps") for t in COLUMNS]) for o in outcomes]

    edge = as_number(1)(today - timedelta(hours=50, minutes=30))
    narrowed = told()
    assert all(sum(pulled for _, pulled in reads[name]) < 2000 for name in COLUMNS), reads
    monkeypatch.setattr(RangeReader, "_filters", lambda self: [])
    assert narrowed == told()
    assert all(findings.keys() == COLUMNS.keys() for findings, _ in narrowed)
