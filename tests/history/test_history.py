import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.core.versions import iso
from reconciler.durations import now_us
from reconciler.history.entries import entry_of
from reconciler.history.store import Store, open_history, open_spool
from reconciler.runtime.recorder import recording
from reconciler.status.types import TableStatus
from tests.history.recorded import Watched, clean, diverged, settings
from tests.stack.waiting import free_port, wait_for

SIX = "2026-03-01T06:00:00.000000Z"
NOON = "2026-03-01T12:00:00.000000Z"
FIRST = date(2026, 3, 1)


@pytest.fixture(params=["sqlite", *(pytest.param(name, marks=pytest.mark.stack) for name in ("mysql", "postgres"))])
def history_url(request, tmp_path):
    return f"sqlite:///{tmp_path}/own.db" if request.param == "sqlite" else request.getfixturevalue(request.param).url


def test_a_sweep_is_stored_once_with_its_confirmed_counts(tmp_path):
    daemon = Watched(tmp_path, clean("shop.orders", swept_at=SIX, sweeping=True, suspects=5))
    daemon.at("2026-03-01T06:00:01Z")
    daemon.at("2026-03-01T06:20:00Z")
    assert daemon.stored("sweep") == []

    daemon.statuses = [diverged("shop.orders", 3, swept_at=SIX, new=True, source_rows=1000, warehouse_rows=997)]
    daemon.at("2026-03-01T06:20:01Z")
    daemon.statuses = [clean("shop.orders", swept_at=SIX)]
    daemon.restart()
    daemon.at("2026-03-01T07:00:00Z")
    [entry] = daemon.stored("sweep")
    assert (entry.diff_count, entry.diff_percent, entry.sample_keys, entry.new) == (3, 0.3, [["7"], ["9"]], True)
    assert (entry.source_rows, entry.warehouse_rows, entry.swept_at) == (1000, 997, SIX)


def test_a_sweep_that_is_never_confirmed_is_stored_as_in_doubt(tmp_path):
    daemon = Watched(tmp_path, clean("shop.orders", swept_at=SIX, sweeping=True, suspects=5))
    daemon.at("2026-03-01T06:00:00Z")
    daemon.at("2026-03-01T06:30:00Z")
    [entry] = daemon.stored("sweep")
    assert (entry.verdict, entry.problem) == ("confirming", "5 different in a sweep, and not yet confirmed")


def test_a_sweep_is_not_lost_when_the_next_follows_at_once(tmp_path):
    daemon = Watched(tmp_path, diverged("shop.orders", 1, swept_at=SIX, sweeping=True))
    daemon.at(SIX)
    daemon.statuses = [diverged("shop.orders", 2, swept_at=NOON)]
    daemon.at(NOON)
    assert {entry.swept_at: entry.diff_count for entry in daemon.stored("sweep")} == {SIX: 1, NOON: 2}


def test_each_table_is_stored_once_a_day_and_unknown_is_null(tmp_path):
    daemon = Watched(tmp_path, clean("shop.orders"), TableStatus(table="shop.items", error="no such table"))
    for moment in (SIX, NOON, "2026-03-02T00:00:00Z"):
        daemon.at(moment)
        daemon.restart()
    assert sorted((e.day.day, e.table, e.diff_count, e.diff_percent, e.problem) for e in daemon.stored("daily")) == [
        (1, "shop.items", None, None, "no such table"),
        (1, "shop.orders", 0, 0, None),
        (2, "shop.items", None, None, "no such table"),
        (2, "shop.orders", 0, 0, None),
    ]


def test_the_daily_entry_waits_a_while_for_a_table_that_is_catching_up(tmp_path):
    daemon = Watched(tmp_path, TableStatus(table="shop.orders"), TableStatus(table="shop.items"))
    daemon.at("2026-03-01T06:00:00Z")
    daemon.statuses[0] = diverged("shop.orders", 3)
    daemon.at("2026-03-01T06:01:00Z")
    daemon.at("2026-03-01T06:10:00Z")
    assert [(entry.table, entry.verdict) for entry in daemon.stored("daily")] == [
        ("shop.orders", "diverged"),
        ("shop.items", "not judging"),
    ]


def test_a_worker_that_does_not_lead_stores_nothing(tmp_path):
    daemon = Watched(tmp_path, clean("shop.orders", swept_at=SIX))
    daemon.leads = False
    daemon.at(NOON)
    assert list(tmp_path.iterdir()) == []


def test_odd_names_and_keys_come_back_as_they_were_and_two_workers_write_once(tmp_path, history_url):
    keys = [["a'; --", None], ["nul\0 😀 \ud800"], ["x" * 70_000]]
    statuses = [
        diverged("shop.Orders", 3, sample_keys=keys, swept_at="2026-03-01T05:59:59.999999Z", source_rows=2**40),
        diverged("shop.orders", 1, error="bad \0 byte"),
        clean('shop.zamówienia "😀" %s'),
    ]
    for worker in ("a", "b"):
        daemon = Watched(tmp_path / worker, *statuses, history=history_url)
        daemon.at(SIX)
    expected = {status.table: entry_of(status, "daily", FIRST, daemon.now) for status in statuses}
    history = open_history(daemon.config)
    assert {entry.table: entry for entry in history.days(FIRST, FIRST)} == expected
    assert len(history.oldest()) == 4
    history.mark_mailed("sender", FIRST)
    history.mark_mailed("sender", FIRST)
    assert (history.last_mailed("sender"), history.last_mailed("another")) == (FIRST, None)


def test_a_history_that_hangs_stalls_nothing_and_loses_nothing_across_a_restart(tmp_path, mysql, mysql_server):
    daemon = Watched(tmp_path, history=mysql.url)
    spool = open_spool(daemon.config)
    mysql_server.freeze()
    with recording(daemon, daemon.config):
        for count, swept_at in enumerate((SIX, NOON), 1):
            daemon.statuses = [diverged("shop.orders", count, swept_at=swept_at)]
            wait_for(lambda at=swept_at: at in {entry.swept_at for entry in spool.oldest()}, "the sweep to be spooled")
        mysql_server.stop()
    assert len(spool.oldest()) == 3

    mysql_server.start()
    daemon.statuses = []
    with recording(daemon, daemon.config):
        wait_for(lambda: not spool.oldest(), "the spool to be forwarded")
    assert mysql.query("SELECT diff_count FROM cdc_reconciler_history WHERE kind = 'sweep' ORDER BY swept_at") == [
        (1,),
        (2,),
    ]


@pytest.mark.parametrize("scheme", ["mysql", "postgresql"])
def test_a_history_that_is_down_is_named_without_its_password(tmp_path, scheme):
    daemon = Watched(tmp_path, clean("shop.orders"), history=f"{scheme}://me:s3cret@127.0.0.1:{free_port()}/ops")
    with pytest.raises(DatabaseError, match=r"the history at \w+://me@127.0.0.1:\d+/ops cannot be used") as raised:
        daemon.at(SIX)
    assert "s3cret" not in str(raised.value)
    assert len(open_spool(daemon.config).oldest()) == 1


@pytest.mark.parametrize("url", ["mongodb://db/ops", "mysql://me@db", "sqlite://", "mysql://db:port/ops"])
def test_a_wrong_history_url_is_refused_at_once(tmp_path, url):
    with pytest.raises(ConfigError, match=r"history.*mysql"):
        Watched(tmp_path, history=url)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    daemon = Watched(tmp_path, clean("shop.orders"))
    daemon.at(SIX)
    with closing(sqlite3.connect(tmp_path / "history.db", isolation_level=None)) as database:
        database.execute("UPDATE cdc_reconciler_format SET version = 2")
        with pytest.raises(DatabaseError, match=r"has format 2.*upgrade"):
            daemon.at("2026-03-02T06:00:00Z")
        assert database.execute("SELECT count(*) FROM cdc_reconciler_history").fetchone() == (1,)
    assert len(open_spool(daemon.config).oldest()) == 1
    with pytest.raises(DatabaseError, match="has format 2"):
        open_history(daemon.config).days(FIRST, FIRST)


def test_a_history_of_format_1_is_read_and_continued(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "formats/history-format-1.db", tmp_path / "history.db")
    daemon = Watched(tmp_path, clean("shop.orders", swept_at=SIX))
    daemon.at(NOON)
    daemon.at("2026-03-02T00:00:00Z")
    [sweep] = daemon.stored("sweep")
    assert (sweep.table, sweep.day, sweep.diff_count, sweep.diff_percent) == ("shop.orders", FIRST, 3, 0.3)
    assert (sweep.sample_keys, sweep.by_cause, sweep.warehouse_rows) == ([["7"], ["9"]], {"not_loaded": 3}, 997)
    assert [(entry.day.day, entry.diff_count) for entry in daemon.stored("daily")] == [(1, 3), (2, 0)]


def write_a_week(history):
    today = datetime.now(UTC).date()

    def entry(status, days_ago, kind="daily", later=0):
        return entry_of(status, kind, today - timedelta(days=days_ago), now_us() - days_ago * 86_400 * 10**6 + later)

    history.add(
        [
            entry(diverged("shop.dropped", 9), 7),
            entry(diverged("shop.orders", 1), 6),
            entry(diverged("shop.orders", 2), 1),
            entry(diverged("shop.orders", 3), 0),
            entry(diverged("shop.orders", 4, swept_at=iso(now_us())), 0, "sweep", later=10**6),
            entry(clean("shop.it'ems"), 1),
            entry(clean("shop.it'ems", judging=False), 0),
            entry(diverged("shop.refunds", 500, new=True), 0),
            entry(diverged("shop.users", 20), 0),
            entry(clean("shop.carts"), 0),
        ]
    )


@pytest.mark.slow
def test_the_command_shows_seven_days_worst_first_and_new_tables_apart(tmp_path):
    def history(*arguments):
        command = [sys.executable, "-m", "reconciler", "history", "-c", tmp_path / "config.yaml", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    (tmp_path / "config.yaml").write_text(json.dumps(settings(tmp_path)))
    assert "has nothing for these days" in history().stdout
    write_a_week(Store.at(tmp_path / "history.db"))
    lines = [" ".join(line.split()) for line in history().stdout.splitlines()]
    assert lines[1:6] == [
        "shop.users 2% - - - - - -",
        "shop.orders 0.4% 0.2% - - - - 0.1%",
        "shop.it'ems ? 0% - - - - -",
        "shop.carts 0% - - - - - -",
        "",
    ]
    assert lines[6].startswith("NEW TABLE") and lines[7] == "shop.refunds 50% - - - - - -"
    assert any(line.endswith("4 diverged, such as [7] [9]") for line in lines)
    assert [entry["diff_count"] for entry in json.loads(history("shop.o*", "--json").stdout)["history"]] == [1, 2, 4]
    typo = history("shop.order")
    assert typo.returncode == 2 and "shop.orders" in typo.stderr


def test_the_redash_queries_give_the_same_view_on_mysql(tmp_path, mysql):
    def query(name, table=""):
        sql = (Path(__file__).parents[2] / "deploy/redash" / name).read_text()
        return mysql.query(sql.replace("{{ table }}", table))

    write_a_week(open_history(Watched(tmp_path, history=mysql.url).config))
    nothing = (None,) * 4
    assert [row[:11] for row in query("seven_days.sql")] == [
        ("shop.users", 2, None, *nothing, None, 0, "diverged", 20),
        ("shop.orders", 0.4, 0.2, *nothing, 0.1, 0, "diverged", 4),
        ("shop.it'ems", None, 0, *nothing, None, 0, "not judging", 0),
        ("shop.carts", 0, None, *nothing, None, 0, "ok", 0),
        ("shop.refunds", 50, None, *nothing, None, 1, "diverged", 500),
    ]
    choices = dict(query("table_names.sql"))
    assert [row[4] for row in query("table.sql", choices["shop.orders"])] == [1, 2, 3, 4]
    assert [row[2] for row in query("table.sql", choices["shop.it'ems"])] == ["ok", "not judging"]
