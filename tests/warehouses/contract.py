"""What every warehouse must do beyond the contract suite: filter, and serve the daemon."""

import contextlib
import sqlite3
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from reconciler.core import keys
from reconciler.core.catalogue import Kind
from reconciler.core.errors import ConfigError
from tests.connectors.sql_tables import SqlContract, rows
from tests.e2e.watching import UPDATED_AT, HandWritten, Watcher

ORDERS = {"id": Kind.INT, "updated_at": Kind.TIMESTAMP}
UPDATED = datetime.fromisoformat(UPDATED_AT)


class WarehouseContract(SqlContract):
    """A subclass gives `execute` and perhaps `literal`, or else `create` and `insert`."""

    def insert(self, name, columns, rows):
        values = ", ".join(f"({', '.join(map(self.literal, row, columns.values()))})" for row in rows)
        self.execute(f"INSERT INTO {self.quote(name)} VALUES {values}")

    def literal(self, value, kind):
        if value is None or kind in (Kind.INT, Kind.BOOL):
            return "NULL" if value is None else str(value)
        if isinstance(value, timedelta):
            value = (datetime.min + value).time()
        elif not isinstance(value, Decimal | float | date | UUID):
            return self.binary(value) if isinstance(value, bytes) else self.text(value)
        return f"CAST('{value}' AS {self.types[kind]})"

    def binary(self, value):
        return f"X'{value.hex()}'"

    def text(self, value):
        return "'" + value.replace("'", "''") + "'"

    def test_a_filter_holds_for_scans_look_ups_and_counts(self, database):
        columns = {"id": Kind.INT, "region": Kind.TEXT}
        table = self.filled(database, "accounts", columns, ["id"], [(1, "e :u"), (2, "us"), (3, None), (4, "e :u")])
        table = database.filtered(table, f"{self.in_query('region')} = 'e :u' -- Europe")
        table = database.filtered(table, f"{self.in_query('id')} < 4")
        key = table.columns[:1]
        assert rows(database.scan(table, key)) == rows(database.fetch(table, key, key, [[1], [2], [4]])) == [(1,)]
        assert database.count(table) == 1
        with pytest.raises(ConfigError, match="not an SQL condition"):
            database.filtered(table, "true) OR (true")

    def test_a_key_that_only_the_source_can_hold_is_no_error(self, database):
        table = self.filled(database, "orders", ORDERS, ["id"], [(1, UPDATED)])
        key = table.columns[1:]
        values = [[form] for part in ("infinity", "0000-00-00") for form in keys.stored_forms(part, key[0], key[0])]
        assert rows(database.fetch(table, table.columns[:1], key, [*values, [UPDATED]])) == [(1,)]

    def test_the_daemon_finds_and_heals_lost_rows(self, url, kafka, tmp_path):
        """Key 2 was lost before the start, so only a sweep finds it. Key 4 is lost from the stream."""
        hand = HandWritten(kafka)

        def write(*ids):
            with contextlib.closing(sqlite3.connect(tmp_path / "source.db")) as source, source:
                source.execute("CREATE TABLE IF NOT EXISTS orders (id integer PRIMARY KEY, updated_at timestamp)")
                source.executemany("INSERT INTO orders VALUES (?, ?)", [(key, UPDATED_AT) for key in ids])

        write(1, 2)
        self.create("orders", ORDERS, ["id"])
        self.insert("orders", ORDERS, [(1, UPDATED), (3, UPDATED)])
        write(3)
        settings = {"source": f"sqlite:///{tmp_path}/source.db", "warehouse": url, "changes": hand.changes}
        with Watcher(tmp_path / "daemon", kafka, **settings, grace="1s", lookups={"every": "1s"}) as watcher:
            watcher.wait_for_table(judging=True, missing=1)
            write(4)
            hand.change(3, 4)
            watcher.wait_for_table(missing=2)
            self.insert("orders", ORDERS, [(2, UPDATED), (4, UPDATED)])
            watcher.wait_until_clean()
            assert watcher.ever <= {"orders 2", "orders 4"}
