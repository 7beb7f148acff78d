from datetime import timedelta

import pytest

from reconciler.core.calendar import read_days, read_micros
from reconciler.core.catalogue import ZERO_DATE_DAYS, ZERO_DATE_US, Kind
from reconciler.core.errors import DatabaseError
from tests.connectors.sql_tables import STANDARD_TYPES, SqlContract, described, fetched, opened, rows, scanned


class TestContract(SqlContract):
    mark = "`"
    types = STANDARD_TYPES | {
        Kind.TEXT: "varchar(100) charset utf8mb4",
        Kind.BOOL: "bit(1)",
        Kind.TIME: "time(6)",
        Kind.TIMESTAMP: "datetime(6)",
    }
    kinds = tuple(kind for kind in types if kind is not Kind.UUID)

    @pytest.fixture
    def url(self, mysql):
        self.mysql, self.execute = mysql, mysql.execute
        return mysql.url

    def insert(self, name, columns, rows):
        with self.mysql.connect() as connection, connection.cursor() as cursor:
            values = ", ".join(cursor.mogrify("%s", [tuple(row)]) for row in rows)
            cursor.execute(f"INSERT INTO {self.quote(name)} VALUES {values}")


@pytest.fixture
def database(mysql):
    with opened(mysql.url) as database:
        yield database


def numbers(count):
    """A derived table of the numbers `n` from 0."""
    digits = "(" + " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(100)) + ")"
    return f"(SELECT a.d * 100 + b.d AS n FROM {digits} a, {digits} b ORDER BY n LIMIT {count}) AS numbers"


TYPES = [
    ("bigint unsigned", "18446744073709551000", {"kind": Kind.INT, "unsigned": True, "bits": 64}, 18446744073709551000),
    ("tinyint(1)", "2", {"kind": Kind.INT, "bits": 8}, 2),
    ("int(5) zerofill", "42", {"kind": Kind.INT}, 42),
    ("year", "2026", {"kind": Kind.INT}, 2026),
    ("bit(64)", "~0", {"kind": Kind.INT, "unsigned": True, "bits": 64}, 2**64 - 1),
    ("bit(1)", "1", {"kind": Kind.BOOL}, True),
    ("float", "7.654321", {"kind": Kind.FLOAT, "bits": 32}, 7.654321193695068),
    ("float(7,2)", "0.1", {"kind": Kind.FLOAT}, 0.10000000149011612),
    ("decimal(65,30)", "1e-30", {"length": 65, "scale": 30}, "0." + "0" * 29 + "1"),
    ("decimal(6,2) zerofill", "12.5", {"kind": Kind.DECIMAL}, "12.50"),
    ("char(5)", "'K9  '", {"padded": True, "length": 5}, "K9"),
    ("varchar(5) charset latin1", "'é '", {"padded": False}, "é "),
    ("text charset utf16", "'a\\0\"🙂'", {"kind": Kind.TEXT}, 'a\0"🙂'),
    ("binary(3)", "x'ff'", {"kind": Kind.BINARY, "padded": True, "length": 3}, b"\xff\0\0"),
    ("enum('B','a,(1)')", "'a,(1)'", {"kind": Kind.TEXT, "length": None}, "a,(1)"),
    ("set('a','b')", "'b,a'", {"kind": Kind.TEXT}, "a,b"),
    ("json", """'{"a": [1]}'""", {}, '{"a": [1]}'),
    ("point", "POINT(1, 2)", {"kind": Kind.TEXT}, "POINT(1 2)"),
    ("time(3)", "'-838:59:58.5'", {"scale": 3}, -3_020_398_500_000),
    ("time(3)", "'-00:00:00.5'", {"kind": Kind.TIME}, -500_000),
    ("date", "'0000-00-00'", {"kind": Kind.DATE}, ZERO_DATE_DAYS),
    ("date", "'2026-02-31'", {}, read_days("2026-02-31")),
    ("datetime", "'0000-00-00 00:00:00'", {"scale": 0, "zoned": False}, ZERO_DATE_US),
    ("datetime(6)", "'2026-03-00 10:00:00'", {"scale": 6}, read_micros("2026-03-00 10:00:00")),
    ("timestamp(3) null", "'1970-01-01 05:00:01.5'", {"scale": 3, "zoned": True}, 1_500_000),
]


def test_each_type_is_read_exactly_from_a_table_and_from_a_query(mysql, database):
    columns = ", ".join(f"c{place} {declared}" for place, (declared, *_) in enumerate(TYPES))
    mysql.execute(
        f"SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:00'; CREATE TABLE t (id int PRIMARY KEY, {columns});"
        f"INSERT INTO t VALUES (1, {', '.join(case[1] for case in TYPES)}); INSERT INTO t (id) VALUES (2)"
    )
    for table in (described(database), database.describe_query("SELECT * FROM t")):
        for column, (declared, _, facts, _) in zip(table.columns[1:], TYPES, strict=True):
            assert {name: getattr(column, name) for name in facts} == facts, declared
        assert scanned(database, table) == [(1, *(case[3] for case in TYPES)), (2, *[None] * len(TYPES))]


def test_defaults_are_given_only_if_literal(mysql, database):
    mysql.execute(
        "CREATE TABLE t (a varchar(9) DEFAULT 'it''s', b int DEFAULT -1, c datetime DEFAULT CURRENT_TIMESTAMP, "
        "d int DEFAULT (1 + b), e int)"
    )
    assert [column.default for column in described(database).columns] == ["it's", "-1", None, None, None]


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("bigint unsigned", "18446744073709551615 - n"),
        ("bigint", "9223372036854775807 - n"),
        ("binary(16)", "UNHEX(HEX(n * 1000003 + 4294967296))"),
        ("varchar(20) charset latin1", "CONCAT(ELT(n % 4 + 1, 'é', 'Z', '\\\\', ''''), n)"),
        ("datetime(6)", "IF(n, TIMESTAMP '2026-01-01 00:00:00' + INTERVAL n MICROSECOND, '0000-00-00')"),
        ("decimal(30,10)", "10000000000000000000 + n / 1000"),
        ("float", "n / 7"),
    ],
)
def test_pages_of_any_key_hold_each_row_once(mysql, database, declared, value):
    mysql.execute(
        f"SET sql_mode = ''; CREATE TABLE t (k {declared} PRIMARY KEY, n int);"
        f"INSERT INTO t SELECT {value}, n FROM {numbers(9000)}"
    )
    table = described(database)
    found = [row for part in database.split(table, 2) for row in rows(database.scan(table, table.columns[1:], part))]
    assert sorted(found) == [(n,) for n in range(9000)]


def test_an_enum_in_the_key_loses_no_row(mysql, database):
    mysql.execute(
        "CREATE TABLE t (a int, e enum('z','a','m'), n int, PRIMARY KEY (a, e, n));"
        f"INSERT INTO t SELECT n % 2, n % 3 + 1, n FROM {numbers(9000)}"
    )
    assert sorted(row[2] for row in scanned(database, described(database))) == list(range(9000))


def test_rows_that_turn_wide_come_whole_in_bounded_batches(mysql, database):
    mysql.execute(
        "CREATE TABLE t (id int PRIMARY KEY, body mediumtext);"
        f"INSERT INTO t SELECT n, REPEAT('é', IF(n < 3000, 1, 50000)) FROM {numbers(3200)}"
    )
    table = described(database)
    batches = list(database.scan(table, table.columns))
    assert sorted(len(body) for _, body in rows(batches)) == [1] * 3000 + [50_000] * 200
    assert max(batch.nbytes for batch in batches) < 10 << 20
    query = database.describe_query("SELECT * FROM t")
    next(database.scan(query, query.columns))
    assert database.count(table) == 3200


def test_a_value_that_the_column_cannot_hold_matches_nothing(mysql, database):
    mysql.execute(
        "CREATE TABLE t (k varchar(5) charset latin1, at time, PRIMARY KEY (k, at)); INSERT INTO t VALUES ('é', 0)"
    )
    table = described(database)
    assert fetched(database, table, ["🙂"], ["é"], ["日本"], ["far too long"]) == [("é", 0)]
    assert fetched(database, table, ["🙂", timedelta()], ["é", timedelta()], ["é", timedelta(days=99)]) == [("é", 0)]
    assert fetched(database, table, ["🙂"]) == []


def test_a_row_that_two_spellings_match_is_fetched_once(mysql, database):
    mysql.execute("CREATE TABLE t (k varchar(9) PRIMARY KEY); INSERT INTO t VALUES ('abc')")
    assert fetched(database, described(database), ["abc"], *([str(n)] for n in range(3000)), ["ABC"]) == [("abc",)]


def test_a_composite_key_is_fetched_and_paged_by_its_index(mysql, database):
    mysql.execute(
        "CREATE TABLE t (a varchar(5) charset latin1, b int, c int, PRIMARY KEY (a, b));"
        f"INSERT INTO t SELECT n % 2, n, n FROM {numbers(10_000)}; ANALYZE TABLE t"
    )
    table = described(database)

    def rows_read():
        return sum(int(value) for _, value in database._rows("SHOW SESSION STATUS LIKE 'Handler_read%'"))

    before = rows_read()
    assert len(fetched(database, table, *(["1", n] for n in range(100)))) == 50
    assert rows_read() - before < 1000
    assert len(scanned(database, table)) == 10_000
    assert rows_read() - before < 25_000


def test_a_reader_with_few_grants_is_told_which_tables_it_cannot_read(mysql):
    user = mysql.name
    mysql.execute(
        "CREATE TABLE t (a int); CREATE TABLE secret (a int); CREATE TABLE old (a int);"
        f"CREATE VIEW v AS SELECT * FROM old; CREATE USER {user} IDENTIFIED BY 'p@ss/é'; GRANT SELECT ON t TO {user};"
        f"GRANT SELECT ON v TO {user}; GRANT INSERT ON secret TO {user}; DROP TABLE old; INSERT INTO t VALUES (1)"
    )
    with opened(f"mysql+pymysql://{user}:p@ss/é@{mysql.host}:{mysql.port}/{mysql.name}") as database:
        secret, table, view = database.describe(mysql.name)
        assert scanned(database, table) == [(1,)]
    assert "grant SELECT" in secret.error
    assert "cannot read it" in view.error


def test_a_function_in_a_query_cannot_write(mysql, database):
    mysql.execute(
        "CREATE TABLE t (a int);"
        "CREATE FUNCTION f() RETURNS int DETERMINISTIC BEGIN INSERT INTO t VALUES (1); RETURN 1; END"
    )
    with pytest.raises(DatabaseError, match="READ ONLY"):
        scanned(database, database.describe_query("SELECT f()"))


@pytest.mark.parametrize(("mode", "encrypted"), [("DISABLED", False), ("PREFERRED", True), ("REQUIRED", True)])
def test_tls_modes(mysql, mode, encrypted):
    with opened(f"{mysql.url}?ssl-mode={mode}") as database:
        assert bool(database._rows("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]) == encrypted


def test_a_certificate_is_verified_when_asked(mysql):
    authority = mysql.server.directory / "data/ca.pem"
    with opened(f"{mysql.url}?ssl_ca={authority}") as database:
        assert mysql.name in database.schemas()
    for options in ("ssl_mode=verify_ca", f"ssl_mode=verify_identity&ssl_ca={authority}"):
        with opened(f"{mysql.url}?{options}") as database, pytest.raises(DatabaseError, match="certificate"):
            database.schemas()
