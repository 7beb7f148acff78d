"""Values and times as real pipelines bend them, between MySQL (old) and PostgreSQL (new)."""

import time

import pytest

from tests.diff.commands import explained, report_of, states

EQUAL = None
LONG = "".join(f"{number:04}" for number in range(100))

# Each is a column: its type and value in MySQL, the same in PostgreSQL, and the explanation.
CASES = {
    "v1_unsigned_wrapped": ("bigint unsigned", "18446744073709551000", "bigint", "-616", "integer_wrap"),
    "v1_unsigned_kept": ("bigint unsigned", "18446744073709551000", "numeric(20)", "18446744073709551000", EQUAL),
    "v1_off_by_one": ("bigint unsigned", "18446744073709551001", "numeric", "18446744073709551002", "unexplained"),
    "v2_float_widened": ("float", "7.654321", "float8", "7.654321193695068", EQUAL),
    "v2_float_changed": ("float", "7.654321", "float8", "7.6544", "unexplained"),
    "v3_scale": ("decimal(10,2)", "12.50", "numeric(12,4)", "12.5000", EQUAL),
    "v4_default": ("varchar(10) DEFAULT 'basic'", "NULL", "text", "'basic'", "null_became_default"),
    "v4_not_the_default": ("varchar(10) DEFAULT 'basic'", "NULL", "text", "'gold'", "unexplained"),
    "v5_key_order": ("json", """'{"z": 1, "ab": [1, 2]}'""", "json", """'{"ab":[1,2],"z":1}'""", EQUAL),
    "v5_array_order": ("json", "'[1,2]'", "jsonb", "'[2,1]'", "unexplained"),
    "v5_json_null": ("json", "'null'", "jsonb", "NULL", "became_null"),
    "v6_empty": ("varchar(10)", "''", "text", "NULL", "empty_vs_null"),
    "v7_toast": ("text", "'a long story'", "text", "'__debezium_unavailable_value'", "toast_placeholder"),
    "v7_toast_bytes": ("blob", "'a long story'", "bytea", "'__debezium_unavailable_value'", "toast_placeholder"),
    "v8_zero_to_null": ("datetime", "'0000-00-00 00:00:00'", "timestamp", "NULL", "zero_date"),
    "v8_zero_to_1970": ("datetime", "'0000-00-00 00:00:00'", "timestamp", "'1970-01-01'", "zero_date"),
    "v8_zero_date": ("date", "'0000-00-00'", "date", "'1970-01-01'", "zero_date"),
    "v9_flag": ("tinyint(1)", "1", "boolean", "true", EQUAL),
    "v10_truncated": ("text", f"'{LONG}'", "varchar(255)", f"'{LONG[:255]}'", "truncated_text"),
    "t1_cut": ("datetime(6)", "'2025-06-01 23:59:59.9996'", "timestamp(3)", "'2025-06-01 23:59:59.999'", EQUAL),
    "t1_rounded": ("datetime(6)", "'2025-06-01 23:59:59.9996'", "timestamp(3)", "'2025-06-02 00:00:00'", EQUAL),
    "t1_off": ("datetime(6)", "'2025-06-01 23:59:59.9996'", "timestamp(3)", "'2025-06-01 23:59:59.997'", "unexplained"),
    "t2_lost": (
        "datetime(6)",
        "'2025-06-01 10:00:00.1234'",
        "timestamp",
        "'2025-06-01 10:00:00.123'",
        "precision_loss",
    ),
    "t3_shift": ("datetime", "'2025-03-30 02:30:00'", "timestamp", "'2025-03-30 03:30:00'", "time_shift"),
    "rounded": ("decimal(10,4)", "12.3456", "numeric(10,2)", "12.35", "rounding"),
    "through_a_float": ("bigint", "9007199254740993", "bigint", "9007199254740992", "precision_loss"),
    "folded": ("varchar(20)", "'Ann  Lee '", "text", "'ann lee'", "case_or_whitespace"),
    "padded": ("char(5)", "'K9'", "char(5)", "'K9'", EQUAL),
    "infinite": ("datetime", "'2025-03-30 02:30:00'", "timestamp", "'infinity'", "unexplained"),
    "negative_time": ("time", "'-30:00:00'", "time", "'06:00:00'", "unexplained"),
}


@pytest.fixture(scope="module")
def sides(mysql_server, postgres_server):
    with mysql_server.new_database() as old, postgres_server.new_database() as new:
        for database, start, at in ((old, "SET sql_mode = '';", 0), (new, "", 2)):
            columns = ", ".join(f"{name} {case[at]}" for name, case in CASES.items())
            values = ", ".join(case[at + 1] for case in CASES.values())
            database.execute(
                f"{start} CREATE TABLE cases (id int PRIMARY KEY, {columns}); INSERT INTO cases VALUES (1, {values})"
            )
        yield old.url, "cases", new.url, "cases"


@pytest.fixture(scope="module")
def report(sides):
    with pytest.MonkeyPatch.context() as patch:
        # 02:30 on 30 March 2025 does not exist there.
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        found = report_of(*sides)
    time.tzset()
    return found


@pytest.mark.parametrize("name", CASES)
def test_case(report, name):
    kind = CASES[name][-1]
    assert name in report["compared"]
    assert explained(report).get(name) == (kind and {kind: 1})


def test_t3_gives_the_offset(report):
    [shift] = next(column for column in report["columns"] if column["name"] == "t3_shift")["explanations"]
    assert shift["offset_seconds"] == 3600
    assert shift["example"] == {"key": ["1"], "old": "2025-03-30 02:30:00", "new": "2025-03-30 03:30:00"}


def test_t2_agrees_at_a_coarser_precision(sides):
    assert report_of(*sides, "--columns", "t2_*", "--precision", "ms")["diff_count"] == 0


def test_types_that_hold_the_same_are_not_listed_as_changed(report):
    changed = {change["name"] for change in report["changed_types"]}
    assert {"v1_unsigned_wrapped", "v10_truncated", "t1_cut", "v9_flag"} <= changed
    assert not changed & {"id", "through_a_float", "t2_lost", "v7_toast", "v7_toast_bytes", "padded", "v8_zero_date"}


def test_no_password_is_in_the_report(report, postgres):
    assert postgres.password not in str(report)


def test_l5_two_updates_that_share_one_time(mysql, postgres):
    for database, time_type, status in ((mysql, "datetime", "shipped"), (postgres, "timestamp", "paid")):
        database.execute(f"""
            CREATE TABLE orders (id int PRIMARY KEY, status text, updated_at {time_type});
            INSERT INTO orders VALUES (1, '{status}', '2025-06-19 10:00:00')""")
    report = report_of(mysql.url, "orders", postgres.url, "orders")
    assert (states(report), explained(report)) == ({"changed": 1}, {"status": {"unexplained": 1}})


def test_l9_a_row_in_the_window_on_one_side_meets_its_twin(mysql, postgres):
    mysql.execute("""
        CREATE TABLE orders (id int PRIMARY KEY, updated_at datetime);
        INSERT INTO orders VALUES (1, '2025-06-19'), (2, '2025-06-25'), (3, '2025-06-23'), (4, '2025-06-18')""")
    postgres.execute("""
        CREATE TABLE orders (id int PRIMARY KEY, updated_at timestamptz);
        INSERT INTO orders VALUES (1, '2025-06-19'), (2, '2025-06-21')""")
    window = "--window-column", "updated_at", "--since", "2025-06-19", "--until", "2025-06-23"
    report = report_of(mysql.url, "orders", postgres.url, "orders", *window)
    assert states(report) == {"changed": 1}
    assert (report["old_rows"], report["new_rows"], report["samples"][0]["key"]) == (2, 2, ["2"])


def test_queries_stand_for_tables(mysql, postgres):
    old = "SELECT 1 AS id, 'a' AS name UNION ALL SELECT 2, '100%' -- a comment"
    report = report_of(mysql.url, old, postgres.url, "select 2 as id, '100%' as name;", "--key", "id")
    assert states(report) == {"missing": 1}
