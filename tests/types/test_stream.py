"""Rows that change after a clean first sweep, with keys that Debezium spells in its own way."""

from tests.e2e.watching import Watcher
from tests.types.pipelines import LOOSE


def watching(tmp_path, kafka, connector, source, warehouse):
    changes = connector.topic("{table}")
    return Watcher(tmp_path, kafka, source=source.url, warehouse=warehouse.url, changes=changes, grace="5s")


def wait_until_swept(daemon, *tables):
    for table in tables:
        daemon.wait_for_table(table, verdict="ok")


def states(daemon):
    return {key: finding.split()[0] for key, finding in daemon.findings().items()}


def test_money_and_a_replica_identity_that_is_not_the_key(tmp_path, postgres, postgres_server, kafka, connect):
    postgres.execute(
        "CREATE TABLE prices (id int, price money, PRIMARY KEY (id, price));"
        "CREATE TABLE codes (id int PRIMARY KEY, code int NOT NULL UNIQUE);"
        "ALTER TABLE codes REPLICA IDENTITY USING INDEX codes_code_key; INSERT INTO codes VALUES (1, 11), (2, 12)"
    )
    with postgres_server.new_database() as warehouse:
        warehouse.execute(
            "CREATE TABLE prices (id int, price numeric(19, 2));"
            "CREATE TABLE codes (id int, code int); INSERT INTO codes VALUES (1, 11), (2, 12)"
        )
        with watching(tmp_path, kafka, connect.capture(postgres), postgres, warehouse) as daemon:
            wait_until_swept(daemon, "prices", "codes")
            warehouse.execute("INSERT INTO prices VALUES (1, 12.50); DELETE FROM codes WHERE id = 1")
            postgres.execute("INSERT INTO prices VALUES (1, 12.50), (2, 12.50); DELETE FROM codes")
            expected = {"prices 2,12.5": "missing", "codes 2": "extra"}
            daemon.wait(lambda: states(daemon) == expected, "both losses")
            assert daemon.tables()["prices"]["source_rows"] == 0, "only the stream has seen these rows"
            assert daemon.ever <= expected.keys()


def test_a_label_with_a_comma_and_a_date_that_no_event_can_carry(tmp_path, mysql, postgres, kafka, connect):
    mysql.execute(
        "CREATE TABLE salts (id int, kind enum('plain', 'salt, coarse'), PRIMARY KEY (id, kind));"
        "CREATE TABLE days (id int, day date, PRIMARY KEY (id, day))"
    )
    postgres.execute("CREATE TABLE salts (id int, kind text); CREATE TABLE days (id int, day text)")
    with watching(tmp_path, kafka, connect.capture(mysql), mysql, postgres) as daemon:
        wait_until_swept(daemon, "salts", "days")
        postgres.execute("INSERT INTO salts VALUES (1, 'salt, coarse'); INSERT INTO days VALUES (1, '0000-00-00')")
        mysql.execute(
            f"{LOOSE} INSERT INTO salts VALUES (1, 'salt, coarse'), (2, 'salt, coarse');"
            "INSERT INTO days VALUES (1, '0000-00-00'), (2, '0000-00-00')"
        )
        # Debezium sends the epoch for a zero date. No database has that key, so a sweep starts.
        expected = {"salts 2,salt, coarse": "missing", "days 2,0000-00-00": "missing"}
        daemon.wait(lambda: states(daemon) == expected, "both losses")
        assert daemon.tables()["salts"]["source_rows"] == 0, "only the stream has seen these rows"
        assert daemon.ever <= expected.keys()
