"""Faults that users of other pipelines have reported. Row 1 is right in each, and the answer is about row 2."""

import pytest

from tests.sweep.sweeping import Sweeper
from tests.types.matrix import MYSQL, POSTGRESQL, POSTGRESQL_SETUP
from tests.types.pipelines import LOOSE, create_sql, insert_sql, numbered

pytestmark = pytest.mark.stack
MISSING, DIFFERS = {"2": "missing"}, {"2": "differs"}
HUE = "'size=>9, hue=>red'"


def keyed(source_type, value, held_type, held):
    """Both rows have the value in their key, and the warehouse has only the first."""
    return True, source_type, [value] * 2, held_type, [held], MISSING


def valued(source_type, values, held_type, held, answer=DIFFERS):
    return False, source_type, values, held_type, held, answer


# By the source and the warehouse. The cases that have no number are others of the same kinds.
CASES = {
    ("postgres", "postgres"): {
        "a1": keyed("timestamptz", "'infinity'", "timestamptz", "'infinity'"),
        "b2": valued("interval", ["'1 day 2 hours'"] * 2, "interval", ["'26:00:00'", "'02:00:00'"]),
        "b3": valued("hstore", [HUE] * 2, "json", ["""'{"size":"9","hue":"red"}'""", """'{"size":"9"}'"""]),
        "b6": valued(
            "inet",
            ["'192.0.2.7/32'", "'192.0.2.7/24'", "'192.0.2.7/32'"],
            "text",
            ["'192.0.2.7/32'", "'192.0.2.7'", "'192.0.2.7'"],
        ),
        "iso_interval": valued("interval", ["'1 mon -1.5 s'"] * 2, "text", ["'P0Y1M0DT0H0M-1.5S'", "'P1M'"]),
        "counted_interval": valued("interval", ["'1 day'"] * 2, "bigint", ["86400000000", "86400"]),
        "zoned_range": valued(
            "tstzrange",
            ["'[2024-01-01 08:00Z,)'"] * 2,
            "text",
            ["""'["2024-01-01 10:00:00+02",)'""", """'["2024-01-01 08:00:00+02",)'"""],
        ),
        "interval_key": keyed("interval", "'1 year 1 day 2 hours'", "text", "'1 year 1 day 02:00:00'"),
        "iso_interval_key": keyed("interval", "'1 mon 1.5 s'", "text", "'P0Y1M0DT0H0M1.5S'"),
        "address_key": keyed("inet", "'2001:db8::1'", "text", "'2001:db8::1/128'"),
        "hstore_key": keyed("hstore", HUE, "jsonb", """'{"size":"9","hue":"red"}'"""),
        "offset_key": keyed("timestamptz", "'2025-03-04 09:30:00.5Z'", "text", "'2025-03-04 09:30:00.5+00'"),
        "flag_key": keyed("boolean", "true", "text", "'t'"),
        "single_key": keyed("real", "7.654321", "float8", "7.654321"),
    },
    ("mysql", "mysql"): {
        "a2": keyed("date", "'0000-00-00'", "date", "'0000-00-00'"),
        "a3": valued(
            "point",
            ["ST_SRID(POINT(3, 4), 3857)"] * 2,
            "point",
            ["ST_SRID(POINT(3, 4), 3857)", "POINT(3, 4)"],
        ),
        "a4": valued("date", ["'1987-06-00'"] * 2, "date", ["'1987-06-00'", "'0000-00-00'"]),
        "no_such_day": valued("date", ["'2023-02-31'"] * 2, "date", ["'2023-02-31'", "'2023-02-30'"]),
        "zero_day": valued("datetime", ["'0000-00-00 10:00'"] * 2, "datetime", ["'0000-00-00 10:00'", "'0000-00-00'"]),
    },
    ("mysql", "postgres"): {
        "b1": keyed("datetime", "'2025-03-04 09:30'", "timestamptz", "'2025-03-04 00:30Z'"),
        "b4": keyed("binary(4)", "x'fbff0a01'", "text", "'+/8KAQ=='"),
        "b5": keyed("time", "'07:45:10'", "text", "'07:45:10.000000'"),
        "copied_wall_clock": keyed("datetime", "'2025-03-04 09:30'", "timestamp", "'2025-03-04 09:30'"),
        "base64_like_hex": keyed("binary(3)", "x'69b71d'", "text", "'abcd'"),
        "long_time_key": keyed("time", "'-838:59:59'", "interval", "'-838:59:59'"),
        "counted_key": keyed("datetime(3)", "'2025-03-04 09:30'", "bigint", "1741080600000"),
        "days_key": keyed("date", "'2024-02-29'", "integer", "19782"),
        "text_date": valued("date", ["'1987-06-00'"] * 2, "text", ["'1987-06-00'", "'1987-00-00'"]),
    },
}


def answers(outcome):
    """By table: the findings by id, and whatever is in doubt."""
    return {
        table: (
            {key if type(key) is str else key[0]: state for key, state in outcome.findings[table].items()},
            [*filter(None, (status["error"], status["unverified"])), *status["gaps"]],
        )
        for table, status in outcome.tables.items()
    }


def prepared(database, statements):
    setup = LOOSE if database.scheme == "mysql" else POSTGRESQL_SETUP
    database.execute(setup + "".join(statements))
    return database


@pytest.mark.parametrize("engines", CASES, ids=" to ".join)
def test_row_2_is_found_and_row_1_is_not(engines, request, sweep):
    servers = [request.getfixturevalue(f"{name}_server") for name in engines]
    with servers[0].new_database() as source, servers[1].new_database() as warehouse:
        for database, place in ((source, 1), (warehouse, 3)):
            tables = (
                create_sql(database.scheme, name, case[place], case[0])
                + insert_sql(name, enumerate(case[place + 1], 1))
                for name, case in CASES[engines].items()
            )
            prepared(database, tables)
        zone = {"timezone": "Asia/Tokyo"} if engines == ("mysql", "postgres") else {}
        outcome = sweep({"url": source.url} | zone, warehouse, compare_columns="all")
    assert answers(outcome) == {name: (case[5], []) for name, case in CASES[engines].items()}


@pytest.mark.parametrize(("engine", "types"), [("mysql", MYSQL), ("postgres", POSTGRESQL)], ids=["mysql", "postgres"])
def test_a_key_that_no_pipeline_carries_intact_is_still_read_again(engine, types, request, sweep):
    """Infinities, NaN, zero dates and the like, in a warehouse that was filled in some other way."""
    server = request.getfixturevalue(f"{engine}_server")
    tables = {f"t{number}": type_ for number, type_ in enumerate(types) if type_.key and (type_.altered or type_.held)}
    with server.new_database() as source, server.new_database() as warehouse:
        for database, first in ((source, 0), (warehouse, 100)):
            statements = (
                create_sql(database.scheme, name, type_.declared, True)
                + "".join(insert_sql(name, numbered(type_), start) for start in (first, 200))
                for name, type_ in tables.items()
            )
            prepared(database, statements)
        outcome = sweep(source, warehouse)
    for name, type_ in tables.items():
        states = {
            str(first + id_): state for first, state in ((0, "missing"), (100, "extra")) for id_, _ in numbered(type_)
        }
        assert answers(outcome)[name] == (states, []), type_.declared


def test_a_field_with_a_dot_in_its_name_is_compared(mongo, postgres, sweep):
    mongo.db.fees.insert_many([{"_id": 1, "fee.net": 5}, {"_id": 2, "fee.net": 5}, {"_id": 3, "fee": {"net": 7}}])
    postgres.execute('CREATE TABLE fees (_id int, "fee.net" int); INSERT INTO fees VALUES (1, 5), (2, 6), (3, 7)')
    assert answers(sweep(mongo, postgres, compare_columns="all")) == {"fees": (DIFFERS, [])}


def test_a_compared_column_that_the_warehouse_lacks_is_said(mysql, postgres, sweep):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, price int); INSERT INTO t VALUES (1, NULL), (2, 70)")
    postgres.execute("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)")
    status = sweep(mysql, postgres, compare_columns=["price"]).tables["t"]
    assert (status["verdict"], [gap["kind"] for gap in status["gaps"]]) == ("partial", ["missing_column"])


def test_the_toast_placeholder_is_a_finding_or_a_blind_spot(postgres_server, tmp_path):
    sweep = Sweeper(tmp_path)
    with postgres_server.new_database() as source, postgres_server.new_database() as warehouse:
        for database, body in ((source, "x" * 9000), (warehouse, "__debezium_unavailable_value")):
            for table in ("posts", "logged"):
                database.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, code varchar(9), body text)")
            database.execute("INSERT INTO posts VALUES (2, 'a', %s)", [body])
        source.execute("ALTER TABLE logged REPLICA IDENTITY FULL")
        unread, compared = sweep(source, warehouse), sweep(source, warehouse, compare_columns="all")

    def spots(outcome, table):
        return [spot for spot in outcome.tables[table]["blind_spots"] if "placeholder" in spot]

    assert "value in body;" in spots(unread, "posts")[0]
    assert spots(unread, "logged") == spots(compared, "posts") == []
    assert compared.findings == {"posts": DIFFERS}
