"""`verify` says `equal` of a true copy by pg_dump and by Debezium's JDBC sink, and of no copy that has one fault."""

import pytest

from reconciler import run_verify
from tests.stack.waiting import wait_for
from tests.verify import shop
from tests.verify.shop import config_of, during, findings

# Each is what goes wrong in the copy, and all that is then found.
FAULTS = {
    "one changed value": ("UPDATE orders SET total = total + 0.01 WHERE id = 77", {"orders": ["differing_rows"]}),
    "one changed value in a partition": (
        "UPDATE events SET kind = 'Click' WHERE id = 5",
        {"events": ["differing_rows"]},
    ),
    "one lost copy of a keyless row": (
        "DELETE FROM audit WHERE ctid = (SELECT min(ctid) FROM audit)",
        {"audit": ["differing_rows"]},
    ),
    "a lost table": ("DROP TABLE rates", {"rates": ["missing_table"]}),
    "a lost column": ("ALTER TABLE letters DROP body", {"letters": ["missing_column"]}),
    "a doubled table": (
        "ALTER TABLE order_lines DROP CONSTRAINT order_lines_pkey; INSERT INTO order_lines TABLE order_lines",
        {"order_lines": ["repeated_rows"]},
    ),
    "a sequence that is behind": (
        "CREATE SEQUENCE restarted START 5; ALTER TABLE brands ALTER id SET DEFAULT nextval('restarted')",
        {"brands": ["sequence_behind"]},
    ),
    "a table that only the copy has": ("CREATE TABLE leftover (id int)", {"leftover": ["extra_table"]}),
    "a column that only the copy has": ("ALTER TABLE tags ADD added int", {"tags": ["extra_column"]}),
    "times that lost their fractions": (
        "ALTER TABLE customers ALTER updated_at TYPE timestamptz(0)",
        {"customers": ["narrow_type"]},
    ),
}


@pytest.fixture(scope="module")
def source(postgres_server):
    with postgres_server.new_database() as database:
        database.execute(shop.SCHEMA)
        yield database


@pytest.fixture(scope="module", params=["pg_dump", "jdbc_sink"])
def copied(request, source, postgres_server):
    """A script that makes the copy."""
    if request.param == "pg_dump":
        return shop.dump(source)
    connect = request.getfixturevalue("connect_server")
    with postgres_server.new_database() as copy:
        # The snapshot would also send each partition by itself.
        through_root = {"publish.via.partition.root": "true", "table.exclude.list": r"public\.events_.*"}
        captured = connect.capture(source, schemas=True, **through_root)
        keyless = captured.topic("audit")
        quoted = {"quote.identifiers": "true"}
        keyed = connect.jdbc_sink(rf"(?!{keyless}$){captured.prefix}\.public\..*", copy, **quoted)
        appending = {"insert.mode": "insert", "primary.key.mode": "none", "delete.enabled": "false"}
        appended = connect.jdbc_sink(keyless, copy, **quoted, **appending)

        def loaded():
            # `state` raises if a sink has failed.
            return keyed.state() and appended.state() and _counts(copy) == _counts(source)

        wait_for(loaded, "the sink to load every row", timeout=180)
        captured.delete()
        return shop.dump(copy)


def _counts(database):
    names = database.query(
        "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'public'::regnamespace "
        "AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY 1"
    )
    return names and sorted(database.query(" UNION ALL ".join(f"SELECT '{n}', count(*) FROM {n}" for (n,) in names)))


def test_a_true_copy_is_equal_until_one_write(source, copied, postgres):
    shop.restore(copied, postgres)
    evidence = run_verify(config_of(source, postgres))
    assert (findings(evidence), evidence.outcome, evidence.source_still) == ({}, "equal", True)
    assert len(evidence.tables) == shop.TABLES
    assert [left.table for left in evidence.not_compared] == ["shop.big_orders", "shop.takings"]
    counted = {table.table: table.report.old_rows for table in evidence.tables}
    assert (counted["shop.events"], counted["shop.audit"]) == (60, 20)

    # The table was read already, and the write changes no value, so only the watch on the source can tell.
    write = during(lambda: source.execute("UPDATE brands SET name = name WHERE id = 1"), "shop.tags")
    evidence = run_verify(config_of(source, postgres), on_progress=write)
    assert (findings(evidence), evidence.outcome, evidence.source_still) == ({}, "incomplete", False)
    assert evidence.reason == "The source of shop moved during the run: public.brands was written."


def test_each_fault_is_found_in_its_own_table(source, copied, postgres):
    shop.restore(copied, postgres)
    for fault, _ in FAULTS.values():
        postgres.execute(fault)
    evidence = run_verify(config_of(source, postgres))
    assert findings(evidence) == {table: kinds for _, found in FAULTS.values() for table, kinds in found.items()}
    assert evidence.outcome == "different"
    # Each fault is enough by itself.
    for table in findings(evidence).keys() - {"leftover"}:
        assert run_verify(config_of(source, postgres), table).outcome == "different"
