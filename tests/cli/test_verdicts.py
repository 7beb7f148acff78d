"""How the commands show verdicts and gaps, and how --strict exits."""

import json
import sqlite3
from contextlib import closing

import pytest

from reconciler.core.gaps import Gap
from reconciler.status.types import BadRequestError
from tests.cli.invoking import reconciler
from tests.web.scripted import SINCE, Scripted, served

GAP = Gap("no_events", "the source changed and no event came; check the connector")


@pytest.fixture
def service(monkeypatch):
    def sweep(table):
        if scripted.overrides[table].get("error"):
            raise BadRequestError(f"table: {table} cannot be swept: it is gone")
        scripted.overrides[table]["swept_at"] = SINCE

    scripted = Scripted()
    scripted.recheck = sweep
    with served(scripted) as daemon:
        monkeypatch.setenv("RECONCILER_URL", daemon.url)
        yield scripted


def test_status_names_a_gap_and_gives_no_percent(service):
    service.add("orders", gaps=[GAP])
    out = reconciler("status").out
    assert out.splitlines()[1].split()[:4] == ["shop.orders", "partial", "10,000", "?"]
    assert f"shop.orders: gap no_events: {GAP.detail}" in out
    (table,) = reconciler("status", "--json").json["tables"]
    assert (table["verdict"], table["gaps"]) == ("partial", [{"kind": GAP.kind, "detail": GAP.detail}])


@pytest.mark.parametrize("table", [["orders"], ["--all"], []])
@pytest.mark.parametrize(
    ("status", "strictly"),
    [({}, 0), ({"diff_count": 1}, 1), ({"gaps": [GAP]}, 2), ({"muted": 1}, 2), ({"judging": False}, 2)],
)
def test_recheck_is_strict_only_when_asked(service, table, status, strictly):
    service.add("calm")
    for options, expected in (([], 0), (["--strict"], strictly)):
        service.add("orders", **status)
        service.overrides["shop.calm"].clear()
        assert reconciler("recheck", *table, "--wait", *options).status == expected


def test_a_recheck_of_all_goes_on_past_a_table_that_cannot_be_swept(service):
    service.add("gone", error="it is gone")
    service.add("orders")
    done = reconciler("recheck", "--all", "--wait", "--json")
    assert (done.status, done.err) == (2, "warning: shop.gone cannot be swept: it is gone\n")
    assert [table["swept_at"] for table in done.json["tables"]] == [None, SINCE]
    assert "Queued 1 sweep." in reconciler("recheck").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("warehouse", "plainly", "strictly"),
    [("(id, note) AS SELECT 1, 'a'", 0, 0), ("(id, note) AS SELECT 2, 'a'", 1, 1), ("(id) AS SELECT 1", 0, 2)],
)
def test_sweep_is_strict_only_when_asked(tmp_path, warehouse, plainly, strictly):
    for side, rows in (("source", "(id, note) AS SELECT 1, 'a'"), ("warehouse", warehouse)):
        columns, _, select = rows.partition(" AS ")
        declared = columns.replace("id", "id INTEGER PRIMARY KEY").replace("note", "note TEXT")
        with closing(sqlite3.connect(tmp_path / f"{side}.db")) as database:
            database.executescript(f"CREATE TABLE orders {declared}; INSERT INTO orders {select}")
    pipeline = {side: f"sqlite:///{tmp_path}/{side}.db" for side in ("source", "warehouse")} | {"grace": "0s"}
    (tmp_path / "config.yaml").write_text(json.dumps({"pipelines": {"shop": pipeline}}))
    assert reconciler("sweep", "-c", tmp_path / "config.yaml").status == plainly
    assert reconciler("sweep", "-c", tmp_path / "config.yaml", "--strict").status == strictly


@pytest.mark.parametrize(("columns", "advised"), [([], True), ("all", False)])
def test_compare_columns_is_not_advised_where_it_is_already_all(tmp_path, columns, advised):
    for side in ("source", "warehouse"):
        with closing(sqlite3.connect(tmp_path / f"{side}.db")) as database:
            database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, updated_at TIMESTAMP)")
    pipeline = {side: f"sqlite:///{tmp_path}/{side}.db" for side in ("source", "warehouse")}
    pipeline |= {"precision": "s", "compare_columns": columns}
    (tmp_path / "config.yaml").write_text(json.dumps({"pipelines": {"shop": pipeline}}))
    (table,) = reconciler("check", "-c", tmp_path / "config.yaml", "--json").json["tables"]
    assert ["compare_columns" in spot for spot in table["blind_spots"]] == [advised]
