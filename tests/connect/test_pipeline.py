"""Real Kafka Connect, Debezium and the JDBC sink, watched by a daemon that is told only where they are."""

import re

import pytest

from tests.cli.invoking import reconciler
from tests.connect.stand_in import transforms
from tests.e2e.watching import Watcher
from tests.stack.server import PASSWORD, unique_name
from tests.stack.waiting import wait_for

COLUMNS = "id int, updated_at timestamp NOT NULL DEFAULT now()"
SCHEMA = f"""
    CREATE TABLE customers ({COLUMNS}, name text, email text, PRIMARY KEY (id));
    CREATE TABLE orders_1 ({COLUMNS}, PRIMARY KEY (id));
    CREATE TABLE orders_2 ({COLUMNS}, PRIMARY KEY (id));
    CREATE TABLE payments ({COLUMNS}, region text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
    CREATE TABLE payments_eu PARTITION OF payments FOR VALUES IN ('eu');
    CREATE TABLE payments_us PARTITION OF payments FOR VALUES IN ('us');
    CREATE TABLE sessions ({COLUMNS}, PRIMARY KEY (id));
"""
TABLES = ("customers", "dwh_orders", "payments")


def insert(database, first, last):
    """Both shards get the same ids."""
    ids = f"FROM generate_series({first}, {last}) n"
    database.execute(f"""
        INSERT INTO customers SELECT n, now(), 'name ' || n, n || '@example.com' {ids};
        INSERT INTO orders_1 SELECT n {ids};
        INSERT INTO orders_2 SELECT n {ids};
        INSERT INTO payments SELECT n, now(), CASE n % 2 WHEN 0 THEN 'eu' ELSE 'us' END {ids};
        INSERT INTO sessions SELECT n {ids};
    """)


@pytest.fixture
def warehouse(postgres_server):
    with postgres_server.new_database() as database:
        yield database


def test_a_pipeline_is_watched_from_its_connectors_own_settings(
    postgres, warehouse, kafka, connect, tmp_path, monkeypatch
):
    postgres.execute(SCHEMA)
    insert(postgres, 1, 10)
    prefix = unique_name("cdc")
    shards = {"topic.regex": r"(?<base>.*\.orders)_\d+", "topic.replacement": "${base}", "key.field.name": "shard"}
    shards |= {"key.field.regex": r".*_(\d+)", "key.field.replacement": "$1"}
    partitions = {"regex": r"(.*\.payments)_\p{Alpha}+", "replacement": "$1"}
    source = connect.capture(
        postgres,
        prefix,
        schemas=True,
        table_include_list=r"public\.customers, public\.orders_\d+, public\.payments.*",
        **{"column.mask.with.5.chars": r"public\.customers\.email"},
        **transforms(shards=("ByLogicalTableRouter", shards), partitions=("RegexRouter", partitions)),
    )
    rename = transforms(short=("RegexRouter", {"regex": rf"{prefix}\.public\.(.*)", "replacement": "$1"}))
    sink = connect.jdbc_sink(rf"{prefix}\..*", warehouse, collection_name_format="dwh_${topic}", **rename)
    settings = {"source": postgres.url, "warehouse": warehouse.url, "grace": "8s", "compare_columns": "all"}
    settings["connect"] = {"url": connect.url, "source": source.name, "sink": sink.name}

    def loaded(rows):
        tables = "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'dwh%%'"
        total = " + ".join(f"(SELECT count(*) FROM dwh_{name})" for name in ("customers", "orders", "payments"))
        wait_for(
            lambda: warehouse.query(tables) == [(3,)] and warehouse.query(f"SELECT {total}") == [(rows,)], "rows", 120
        )

    def verdicts():
        return {name: status["verdict"] for name, status in watcher.tables().items()}

    loaded(40)
    with Watcher(tmp_path / "daemon", kafka, **settings) as watcher:
        watcher.wait(lambda: verdicts() == dict.fromkeys(TABLES, "ok"), "the three routes, and no other table")
        insert(postgres, 11, 20)
        postgres.execute("""
            UPDATE payments SET region = 'eu', updated_at = now() WHERE id = 1;
            UPDATE customers SET email = 'new@example.com', updated_at = now() WHERE id = 2;
            DELETE FROM orders_1 WHERE id = 3;
        """)
        loaded(79)
        watcher.wait(lambda: watcher.metric("events_total", stream="changes") >= 84, "the changes")
        for table in TABLES:
            watcher.wait_until_clean(table, verdict="ok")
        assert watcher.ever == set()

        # The warehouse silently refuses one insert, one update and one delete, and later loses an old row.
        warehouse.execute("""
            CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER lose BEFORE INSERT ON dwh_orders FOR EACH ROW
                WHEN (NEW.id = 21 AND NEW.shard = '2') EXECUTE FUNCTION lose();
            CREATE TRIGGER lose BEFORE UPDATE ON dwh_customers FOR EACH ROW WHEN (NEW.id = 4) EXECUTE FUNCTION lose();
            CREATE TRIGGER lose BEFORE DELETE ON dwh_payments FOR EACH ROW WHEN (OLD.id = 5) EXECUTE FUNCTION lose();
        """)
        insert(postgres, 21, 22)
        postgres.execute(
            "UPDATE customers SET updated_at = now() WHERE id = 4; DELETE FROM payments WHERE id IN (5, 6)"
        )
        planted = {"dwh_orders 2,21": "missing", "customers 4": "stale", "payments 5,us": "extra"}
        watcher.wait(lambda: watcher.findings().keys() >= planted.keys(), "the stream to find each loss")
        warehouse.execute("DELETE FROM dwh_orders WHERE id = 7 AND shard = '1'")
        planted["dwh_orders 1,7"] = "missing"
        watcher.recheck("orders_1")
        watcher.wait(lambda: "dwh_orders 1,7" in watcher.findings(), "the sweep to find the old row")
        assert {key: finding.split()[0] for key, finding in watcher.findings().items()} == planted
        for table, count in zip(TABLES, (1, 2, 1), strict=True):
            watcher.wait_for_table(table, diff_count=count)
        assert watcher.ever <= planted.keys()

        source.pause()
        gap = [{"kind": "connector_down", "detail": f"the source connector {source.name} is paused"}]
        for table in TABLES:
            watcher.wait_for_table(table, gaps=gap)
        source.resume()
        watcher.wait_for_table("payments", gaps=[])
        assert PASSWORD not in watcher.log + (watcher.directory / "state/connect/shop.json").read_text()

    monkeypatch.chdir(tmp_path)
    drafted = reconciler("init", connect.url, "--kafka", kafka.bootstrap)
    assert (drafted.status, PASSWORD in drafted.out) == (0, False)
    for variable in re.findall(r"\$\{(\w+)\}", drafted.out):
        monkeypatch.setenv(variable, PASSWORD)
    (tmp_path / "drafted.yaml").write_text(drafted.out)
    checked = reconciler("check", "-c", "drafted.yaml", "--json")
    assert (checked.status, len(checked.json["tables"])) == (0, 3), checked.out
