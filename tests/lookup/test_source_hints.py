"""Hints at changes, summaries of a table, and advice on indexes, from real servers."""

from contextlib import closing

import pytest

from reconciler.compare.union import Connections
from reconciler.config import parse_config
from reconciler.discovery import discover
from reconciler.lookup.source import sources_of
from reconciler.lookup.source_thread import read_hints, summarise
from tests.discovery.files import Files
from tests.stack.waiting import wait_for


class SQLite:
    def __init__(self, directory):
        self._files = Files(directory)
        self.url = self._files.urls["source"]

    def execute(self, sql):
        self._files.execute("source", sql)


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.stack) for name in ("mysql", "postgres", "sqlite")])
def database(request, tmp_path):
    return SQLite(tmp_path) if request.param == "sqlite" else request.getfixturevalue(request.param)


def planned(database, **settings):
    pipeline = {"source": database.url, "warehouse": database.url, "changes": "cdc.{table}"} | settings
    config = parse_config({"kafka": {"bootstrap.servers": "127.0.0.1:1"}, "pipelines": {"shop": pipeline}})
    pipeline = config.pipelines["shop"]
    return {plan.table: plan for plan in discover("shop", pipeline).plans}, closing(
        Connections(pipeline.source.address)
    )


def test_each_kind_of_write_moves_the_hint_and_the_summary(database):
    database.execute("CREATE TABLE orders (id int PRIMARY KEY, updated_at timestamp NULL)")
    database.execute("INSERT INTO orders VALUES (1, '2036-01-01 00:00:00'), (2, '2026-01-01 00:00:00'), (3, NULL)")
    plans, opened = planned(database)
    plan = plans["orders"]
    with opened as connections:

        def hint():
            return read_hints(connections, [plan]).by_source[sources_of(plan)[0]]

        for write in (
            "UPDATE orders SET updated_at = '2026-01-01 00:00:01' WHERE id = 2",
            "INSERT INTO orders VALUES (4, NULL)",
            "DELETE FROM orders WHERE id = 3",
        ):
            hinted, before = hint(), summarise(connections, plan, "")
            assert before.newest == 2_082_758_400_000_000
            assert summarise(connections, plan, "").digest == before.digest
            database.execute(write)
            wait_for(lambda hinted=hinted: hint() != hinted, "the hint to move")
            after = summarise(connections, plan, "")
            assert (after.basis == before.basis, after.digest == before.digest) == (True, False)


def test_the_hints_of_a_thousand_tables_take_one_statement(postgres, monkeypatch):
    for first in range(0, 1000, 100):
        postgres.execute("".join(f"CREATE TABLE t{n} (id int PRIMARY KEY);" for n in range(first, first + 100)))
    plans, opened = planned(postgres)
    with opened as connections:
        statements, run = [], connections.first._rows
        monkeypatch.setattr(connections.first, "_rows", lambda sql: statements.append(sql) or run(sql))
        first, second = (read_hints(connections, list(plans.values())) for _ in range(2))
    assert (len(first.by_source), first.lacking, len(statements)) == (1000, {}, 2)
    assert first == second


def test_a_key_that_no_index_serves_is_named_with_a_statement_that_works(database):
    database.execute("CREATE TABLE keyed (id int PRIMARY KEY, code text)")
    database.execute("CREATE TABLE bare (id int, code text)")
    database.execute("CREATE TABLE indexed (id int, size int)")
    database.execute("CREATE INDEX by_id ON indexed (id, size)")
    database.execute("CREATE TABLE second (id int, size int)")
    database.execute("CREATE INDEX by_size ON second (size, id)")
    tables = {"bare": {"key": ["code", "id"]}, "indexed": {"key": ["id"]}, "second": {"key": ["id"]}}
    advice = {name: plan.unindexed for name, plan in planned(database, tables=tables)[0].items() if plan.unindexed}
    assert advice.keys() == {"bare", "second"}
    for warehouse, source in advice.values():
        assert "in the warehouse" in warehouse and "in the source" in source
        database.execute(warehouse.partition("add one: ")[2])
    assert not any(plan.unindexed for plan in planned(database, tables=tables)[0].values())
