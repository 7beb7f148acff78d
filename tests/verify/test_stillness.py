"""A write to a compared table is seen, and nothing else that the server does is taken for one."""

import contextlib
import sqlite3

import duckdb
import pytest

from connectors.mysql import cutover
from reconciler import run_verify
from reconciler.core.address import Address
from reconciler.plugins import open_database
from tests.stack.server import unique_name
from tests.verify.shop import config_of, during, findings

TABLES = "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE beats (id int); INSERT INTO t VALUES (1, 1), (2, 2)"
WRITES = [
    "INSERT INTO t VALUES (3, 3)",
    "UPDATE t SET n = 5 WHERE id = 1",
    "DELETE FROM t WHERE id = 2",
    "ALTER TABLE t ADD added int",
    "TRUNCATE t",
    "CREATE TABLE made (id int)",
]


def watched(source, action, **options):
    """The source is its own copy, so only its stillness is in question."""
    return run_verify(config_of(source, source, exclude=["beats"]), on_progress=during(action), **options)


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.stack) for name in ("postgres", "mysql")])
def database(request):
    database = request.getfixturevalue(request.param)
    database.execute(TABLES)
    return database


def test_any_write_moves_the_source_whatever_the_user_states(database):
    for write in WRITES:
        evidence = watched(database, lambda write=write: database.execute(write), writes_stopped=True)
        assert (evidence.outcome, evidence.source_still, evidence.still_on_users_word) == ("incomplete", False, False)


def test_housekeeping_and_other_writes_do_not(database, monkeypatch):
    monkeypatch.setattr(cutover, "_EVENTS_AT_ONCE", 3)
    housekeeping = {
        "postgresql": ["VACUUM FREEZE ANALYZE t", "VACUUM FULL t", "CHECKPOINT", "SELECT pg_switch_wal()"],
        "mysql": ["ANALYZE TABLE t", "FLUSH BINARY LOGS", "OPTIMIZE TABLE t"],
    }[database.scheme]

    def busy():
        with database.server.new_database() as other:
            other.execute(TABLES)
        for statement in [*housekeeping, "INSERT INTO beats VALUES (1)", "BEGIN; DELETE FROM t; ROLLBACK"]:
            database.execute(statement)

    evidence = watched(database, busy)
    assert (evidence.outcome, evidence.source_still) == ("equal", True), evidence.reason
    assert evidence.positions["shop"].before != evidence.positions["shop"].after
    # The write lies behind many other events, and in a later file of the log.
    assert watched(database, lambda: (busy(), database.execute(WRITES[1]))).source_still is False


def test_a_transaction_that_began_earlier_and_ends_during_the_run(database):
    with database.connect() as connection, connection.cursor() as cursor:
        for statement in ("BEGIN", "SAVEPOINT inside", WRITES[1]):
            cursor.execute(statement)
        assert watched(database, lambda: cursor.execute("COMMIT")).source_still is False


@pytest.mark.parametrize("setting", ["binlog_format = STATEMENT", "binlog_transaction_compression = ON"])
def test_other_forms_of_the_binary_log(mysql, setting, monkeypatch):
    monkeypatch.setattr(cutover, "_EVENTS_AT_ONCE", 3)
    mysql.execute(TABLES)
    write = f"SET {setting}; BEGIN; {'INSERT INTO beats VALUES (1); ' * 5} {WRITES[1]}; COMMIT"
    assert watched(mysql, lambda: mysql.execute(write)).source_still is False


def test_a_mysql_user_who_may_only_select(mysql):
    user = unique_name("reader")
    mysql.execute(f"{TABLES}; CREATE USER {user} IDENTIFIED BY 'pw'; GRANT SELECT ON {mysql.name}.* TO {user}")
    url = f"mysql://{user}:pw@{mysql.host}:{mysql.port}/{mysql.name}"
    evidence = run_verify(config_of(url, url))
    assert (evidence.outcome, evidence.source_still) == ("incomplete", None)
    assert "REPLICATION CLIENT" in evidence.reason and "--writes-stopped" in evidence.reason


def test_a_postgresql_user_who_may_only_select(postgres):
    user = unique_name("reader")
    postgres.execute(f"""{TABLES}; ALTER TABLE t ALTER id ADD GENERATED ALWAYS AS IDENTITY;
        CREATE USER {user} PASSWORD 'pw'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user}""")
    url = f"postgresql://{user}:pw@{postgres.host}:{postgres.port}/{postgres.name}"
    evidence = watched(url, lambda: postgres.execute("INSERT INTO beats VALUES (1)"))
    assert (evidence.outcome, evidence.source_still) == ("incomplete", True)
    assert findings(evidence) == {"t": ["unreadable_sequence"]}
    postgres.execute(f"GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO {user}")
    for restart, found in ((2, {"t": ["sequence_behind"]}), (3, {})):
        postgres.execute(f"ALTER TABLE t ALTER id RESTART {restart}")
        assert findings(watched(url, lambda: None)) == found


def test_mysqls_auto_increment(mysql):
    mysql.execute("""
        CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (1), (2);
        CREATE TABLE m (id int AUTO_INCREMENT PRIMARY KEY) ENGINE = MyISAM; INSERT INTO m VALUES (7)""")
    assert run_verify(config_of(mysql, mysql)).outcome == "equal"
    with contextlib.closing(open_database(Address.parse(mysql.url))) as opened:
        found = opened.sequences(opened.describe(mysql.name))
    assert {one.table.name: (one.next_value, one.furthest) for one in found} == {"t": (3, 2), "m": (8, 7)}


def test_mongodb(mongo):
    mongo.db.t.insert_many([{"_id": 1, "n": 1}, {"_id": 2, "n": 2}])

    def busy():
        with mongo.server.new_database() as other:
            other.db.t.insert_one({})
        mongo.db.beats.insert_one({})
        mongo.db.t.create_index("n")

    evidence = watched(mongo, busy)
    assert (evidence.outcome, evidence.source_still) == ("equal", True), evidence.reason
    assert evidence.positions["shop"].before != evidence.positions["shop"].after
    assert watched(mongo, lambda: (mongo.db.t.delete_one({"_id": 1}), busy())).source_still is False


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_sqlite(tmp_path, journal):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; {TABLES}")
        url = f"sqlite:///{tmp_path}/shop.db"
        assert watched(url, lambda: connection.execute("PRAGMA wal_checkpoint").fetchall()).outcome == "equal"
        assert watched(url, lambda: connection.execute(WRITES[1])).source_still is False


def test_where_it_cannot_be_shown_it_rests_on_the_users_word(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.execute(TABLES)
    config = config_of(*[f"duckdb:///{tmp_path}/shop.duckdb"] * 2)
    evidence = run_verify(config)
    assert (evidence.outcome, evidence.source_still) == ("incomplete", None)
    evidence = run_verify(config, writes_stopped=True, out=tmp_path / "evidence.html")
    assert (evidence.outcome, evidence.source_still, evidence.still_on_users_word) == ("equal", True, True)
    assert "the user states that writes had stopped" in (tmp_path / "evidence.html").read_text()
