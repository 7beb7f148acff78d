"""`reconciler verify` as a user runs it: its exit status, its evidence file, and what that never holds."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import sys
from importlib.metadata import version

import pytest

from reconciler import run_verify
from reconciler.core.catalogue import Column, Kind
from reconciler.verify.capacity import shortfall
from tests.diff.commands import report_of, run_command, states
from tests.diff.pages import check_page
from tests.stack.browser import browser  # noqa: F401
from tests.stack.waiting import wait_for
from tests.verify.shop import config_of, during, findings, saved, sqlite

SHOP = """
    CREATE TABLE users (email text PRIMARY KEY, hash varchar(60), tenant text);
    INSERT INTO users VALUES ('ann@secret.example', 'secret-1', 'a'), ('bo@secret.example', 'secret-2', 'a');
    CREATE TABLE log (line text, at timestamp);
    INSERT INTO log VALUES ('secret-line', '2025-01-01'), ('secret-line', '2025-01-01'), (NULL, NULL);
    CREATE TABLE empty (id int PRIMARY KEY);"""
SPOILT = """
    UPDATE users SET hash = 'secret-3' WHERE hash = 'secret-2'; INSERT INTO log VALUES ('secret-extra', '2025-02-01');
    DROP TABLE empty; CREATE TABLE a_table_with_a_very_long_name_that_only_the_warehouse_has_got (id int)"""


def shop(directory, in_copy="", in_source="", **settings):
    source, copy = sqlite(directory / "source.db", SHOP + in_source), sqlite(directory / "copy.db", SHOP + in_copy)
    return config_of(source, copy, **settings)


def test_the_evidence_of_a_true_copy(tmp_path):
    config = saved(shop(tmp_path, exclude=["em*"], tables={"users": {"ignore_columns": ["hash"]}}), tmp_path)
    run = run_command("verify", "-c", config, "--json", "--out", tmp_path / "evidence.json")
    evidence = json.loads(run.out)
    assert evidence == json.loads((tmp_path / "evidence.json").read_text())
    assert (run.status, evidence["outcome"], evidence["source_still"]) == (0, "equal", True)
    assert evidence["reason"] == (
        "The copy is equal in 2 tables and 5 rows, apart from what is listed as not compared, "
        "and the source stood still."
    )
    assert [(t["table"], t["verdict"], t["blind_spots"]) for t in evidence["tables"]] == [
        ("shop.log", "ok", []),
        ("shop.users", "ok", ["leaving out hash"]),
    ]
    assert evidence["not_compared"] == [{"table": "shop.empty", "reason": "it matches exclude"}]
    assert evidence["positions"]["shop"]["before"] == evidence["positions"]["shop"]["after"] is not None
    assert (evidence["version"], evidence["started_at"] <= evidence["ended_at"]) == (version("cdc-reconciler"), True)
    assert evidence["config"]["pipelines"]["shop"]["tables"] == {"users": {"ignore_columns": ["hash"]}}
    assert "table 1 of 2, shop.log" in run.err


def test_every_column_and_every_row_count_whatever_the_daemon_compares(tmp_path):
    settings = {"compare_columns": ["tenant"], "scope": {"column": "at", "newer_than": "1d"}}
    config = saved(shop(tmp_path, SPOILT, **settings), tmp_path)
    run = run_command("verify", "-c", config)
    assert run.status == 1
    assert run.out.startswith("Different: 4 of 4 tables differ, such as shop.empty: the warehouse shows no table")
    assert run_command("verify", "-c", config, "shop.nothing").status == 2


def test_the_rows_of_a_keyless_table_can_be_had(tmp_path):
    config = saved(
        shop(tmp_path, "UPDATE log SET at = '2025-01-02' WHERE rowid = 1; INSERT INTO log VALUES (NULL, NULL)"),
        tmp_path,
    )
    assert states(report_of("-c", config, "log", "--out", tmp_path / "rows.jsonl")) == {"missing": 1, "extra": 2}
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert {(row["state"], (row["old"] or row["new"])["at"]) for row in rows} == {
        ("missing", "2025-01-01 00:00:00"),
        ("extra", "2025-01-02 00:00:00"),
        ("extra", None),
    }


def test_routes(tmp_path):
    shards = [
        sqlite(
            tmp_path / f"{name}.db",
            f"""
            CREATE TABLE orders (id int PRIMARY KEY, a int, b int, tenant int);
            INSERT INTO orders VALUES (1, {number}, 5, 7), (2, 0, 0, 8)""",
        )
        for number, name in enumerate(("eu", "us"))
    ]
    copy = sqlite(
        tmp_path / "copy.db",
        """
        CREATE TABLE orders (shard text, order_id int, b int, a int, tenant int);
        INSERT INTO orders VALUES ('eu', 1, 0, 5, 7), ('us', 1, 1, 5, 7), ('us', 9, 0, 0, 9)""",
    )
    route = {
        "columns": {"id": "order_id", "a": "b", "b": "a"},
        "where": "tenant = 7",
        "origin": {"column": "shard", "value": "{source}"},
    }
    sources = [{"url": url, "name": name} for url, name in zip(shards, ("eu", "us"), strict=True)]
    config = config_of(sources, copy, tables={"orders": route})
    evidence = run_verify(config)
    assert (evidence.outcome, evidence.tables[0].report.old_rows) == ("equal", 2), evidence.reason
    assert list(evidence.positions) == ["shop/eu", "shop/us"]
    evidence = run_verify(config, on_progress=during(lambda: sqlite(tmp_path / "us.db", "UPDATE orders SET a = 3")))
    assert [position.still for position in evidence.positions.values()] == [True, False]
    assert report_of("-c", saved(config, tmp_path), "orders")["samples"][0]["key"] == ["us", "1"]


def test_the_query_follows_a_filter_and_a_column_map(tmp_path):
    url = sqlite(
        tmp_path / "one.db",
        """
        CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);
        CREATE TABLE copy (id int, m int); INSERT INTO copy VALUES (1, 1), (2, 9)""",
    )
    route = {"warehouse_table": "copy", "columns": {"n": "m"}, "where": "id < 3 -- a comment"}
    config = saved(config_of(url, url, include=["t"], tables={"t": route}), tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "one.db")) as connection:
        rows = connection.execute(run_command("diff", "-c", config, "t", "--sql").out).fetchall()
    assert rows == [("changed", "old", "n", 2, 2), ("changed", "new", "n", 2, 9)]


def test_a_table_that_cannot_be_read_stops_no_other(tmp_path):
    config = shop(tmp_path)
    evidence = run_verify(config, on_progress=during(lambda: sqlite(tmp_path / "copy.db", "DROP TABLE log")))
    assert [table.verdict for table in evidence.tables] == ["ok", "error", "ok"]
    assert evidence.outcome == "incomplete" and "no such table" in evidence.reason
    config["pipelines"]["other"] = config_of(*[f"sqlite:///{tmp_path}/none.db"] * 2)["pipelines"]["shop"]
    config["pipelines"]["shop"]["exclude"] = ["log"]
    assert run_verify(config).reason.startswith("Not everything could be compared: other: the source cannot be read")


def test_a_note_accepts_a_narrow_type_and_no_row(tmp_path):
    narrowed = """
        ALTER TABLE users RENAME TO u; CREATE TABLE users (email text PRIMARY KEY, hash varchar(10), tenant text);
        INSERT INTO users SELECT * FROM u; DROP TABLE u;"""
    config = shop(tmp_path, narrowed)
    assert findings(run_verify(config)) == {"users": ["narrow_type"]}
    (tmp_path / "notes.md").write_text("accept users.hash: Hashes are short now.")
    assert run_verify(config, notes=tmp_path / "notes.md").outcome == "equal"
    sqlite(tmp_path / "copy.db", "UPDATE users SET hash = 'other'")
    assert findings(run_verify(config, notes=tmp_path / "notes.md")) == {"users": ["differing_rows"]}


def number(kind, bits=None, length=None, scale=None, unsigned=False):
    return Column("c", kind, bits=bits, length=length, scale=scale, unsigned=unsigned)


@pytest.mark.parametrize(
    ("source", "copy", "lost"),
    [
        (number(Kind.INT, 64), number(Kind.INT, 32), "large numbers"),
        (number(Kind.INT, 32, unsigned=True), number(Kind.INT, 32), "large numbers"),
        (number(Kind.INT, 32, unsigned=True), number(Kind.INT, 64), None),
        (number(Kind.INT, 16), number(Kind.INT, 64, unsigned=True), "negative numbers"),
        (number(Kind.INT, 64, unsigned=True), number(Kind.DECIMAL, length=20, scale=0), None),
        (number(Kind.INT, 64), number(Kind.FLOAT, 64), "some digits"),
        (number(Kind.INT, 32), number(Kind.FLOAT, 64), None),
        (number(Kind.DECIMAL, length=12, scale=4), number(Kind.DECIMAL, length=12, scale=2), "some decimal places"),
        (number(Kind.DECIMAL, length=12, scale=2), number(Kind.DECIMAL, length=12, scale=4), "large numbers"),
        (number(Kind.DECIMAL, length=12, scale=2), number(Kind.DECIMAL), None),
        (number(Kind.DECIMAL), number(Kind.DECIMAL), None),
        (number(Kind.DECIMAL), number(Kind.FLOAT, 64), "some digits"),
        (number(Kind.FLOAT, 64), number(Kind.FLOAT, 32), "some digits"),
        (Column("c", Kind.TEXT, "text"), Column("c", Kind.TEXT, length=255), "long values"),
        (Column("c", Kind.TEXT, "text"), Column("c", Kind.TEXT, length=2**24), None),
        (Column("c", Kind.TEXT, "inet"), Column("c", Kind.TEXT, length=43), None),
        (number(Kind.TIMESTAMP, scale=3), number(Kind.TIMESTAMP, scale=0), "fractions of a second"),
        (number(Kind.TIMESTAMP, scale=6), number(Kind.TIMESTAMP, scale=3), None),
        (number(Kind.TIMESTAMP), number(Kind.DATE), "the time of day"),
    ],
)
def test_types_that_cannot_hold_the_sources_values(source, copy, lost):
    assert shortfall(source, copy, precision_us=1000) == lost


def test_redact_hides_every_planted_secret(tmp_path):
    config = shop(tmp_path, SPOILT, tables={"users": {"where": "tenant <> 'secret-tenant'"}})
    config |= {"api_token": "secret-token", "kafka": {"sasl.password": "secret-sasl"}}
    outs = [tmp_path / "evidence.html", tmp_path / "evidence.json"]

    def outputs(*flags):
        run = run_command("verify", "-c", saved(config, tmp_path), *(f"--out={path}" for path in outs), *flags)
        assert run.status == 1
        return "".join([run.out, run.err, *(path.read_text() for path in outs)])

    plain = outputs()
    assert all(secret in plain for secret in ("secret-3", "secret.example", "secret-extra", "secret-tenant"))
    assert "secret-token" not in plain and "secret-sasl" not in plain
    redacted = outputs("--redact") + outputs("--redact", "--json")
    assert "secret-" not in redacted and "secret." not in redacted


def test_no_password_is_in_the_evidence(postgres, tmp_path):
    postgres.execute("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (987654321)")
    config = config_of(
        postgres, {"url": postgres.url.replace(f":{postgres.password}", ""), "password": postgres.password}
    )
    evidence = run_verify(config, redact=True, out=[tmp_path / "evidence.html", tmp_path / "evidence.json"])
    assert findings(evidence) == {"t": ["sequence_behind"]}
    written = "".join(path.read_text() for path in tmp_path.iterdir())
    assert f":{postgres.password}" not in written and "987654321" not in written and postgres.name in written


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 2), (signal.SIGKILL, -9)])
def test_an_interrupted_run_never_looks_complete(postgres, tmp_path, ending, status):
    tables = "CREATE TABLE a (id bigint PRIMARY KEY); CREATE TABLE b (id bigint PRIMARY KEY)"
    source = sqlite(tmp_path / "source.db", tables)
    postgres.execute(tables)
    config, out = saved(config_of(source, postgres), tmp_path), tmp_path / "evidence.json"
    assert run_verify(config, out=out).outcome == "equal"
    with postgres.connect(autocommit=False) as blocking:
        blocking.execute("LOCK TABLE b")
        with subprocess.Popen([sys.executable, "-m", "reconciler", "verify", "-c", config, "--out", out]) as run:
            wait_for(lambda: postgres.query("SELECT 1 FROM pg_locks WHERE NOT granted"), "the read of b", timeout=120)
            run.send_signal(ending)
    evidence = json.loads(out.read_text())
    assert (run.returncode, evidence["outcome"], evidence["finished"]) == (status, "incomplete", False)


@pytest.mark.stack
@pytest.mark.parametrize("medium", ["phone", "paper"])
def test_the_page(tmp_path, browser, medium):  # noqa: F811
    run_verify(shop(tmp_path, SPOILT, "CREATE VIEW v AS SELECT 1"), out=tmp_path / "evidence.html")
    check_page(browser, tmp_path / "evidence.html", medium)
    assert browser.find_element("css selector", "#verdict .status").text == "DIFFERENT"
    browser.refresh()
    [users] = [one for one in browser.find_elements("tag name", "details") if one.text.startswith("shop.users")]
    assert [mark.text for mark in users.find_elements("css selector", "td mark")] == ["secret-2", "secret-3"]
    users.find_element("tag name", "summary").click()
    assert "secret-3" not in users.text
