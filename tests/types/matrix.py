"""Every column type that MySQL, PostgreSQL and MongoDB document, with its extreme and special values."""

import struct
from typing import NamedTuple
from uuid import UUID

from bson import Binary, Code, DatetimeMS, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp


class Type(NamedTuple):
    declared: str
    values: list
    """SQL literals, or BSON values. No two are equal."""
    key: bool = True
    """It is also tried in a primary key."""
    altered: tuple = ()
    """More values, which Debezium or the sink changes on the way."""
    held: str | None = None
    """The sink cannot load it. The test does, into a column of this type."""
    gap: bool = False
    """The sink spreads it over columns that are not compared, which must be said."""


def quoted(*texts):
    return ["'" + text.replace("'", "''") + "'" for text in texts]


q = quoted
TEXTS = q("", "a", "A ", 'é😀,"x"\n', "NULL")
NOT_NUMBERS = q("NaN", "Infinity", "-Infinity")
MOMENTS = q(
    "0044-03-15 BC",
    "0001-01-01",
    "1970-01-01",
    "2024-03-10 02:30:00.123456",
    "9999-12-31 23:59:59.999999",
    "12345-01-01",
)
POSTGRESQL = [
    Type("smallint", q("-32768", "0", "32767")),
    Type("integer", q("-2147483648", "0", "2147483647")),
    Type("bigint", q("-9223372036854775808", "0", "9007199254740993", "9223372036854775807")),
    Type(
        "numeric(38,10)", q("-9999999999999999999999999999.9999999999", "0", "0.0000000001", "12.5"), altered=q("NaN")
    ),
    Type("numeric", q("0", "-1e-40", "1e60", "10.50"), altered=NOT_NUMBERS),
    Type("real", q("0", "7.654321", "-3.4028235e38", "1e-45"), altered=NOT_NUMBERS),
    Type("double precision", q("0", "0.1", "-1.7976931348623157e308", "5e-324"), altered=NOT_NUMBERS),
    Type("money", q("0", "12.50", "-1234.56", "92233720368547758.07")),
    Type("boolean", q("true", "false")),
    Type("character(6)", q("", "K9", " é")),
    Type("character varying(20)", TEXTS),
    Type("text", [*TEXTS, *q("a\\b")]),
    Type("name", q("a", "Ab c")),
    Type('"char"', q("a", "B")),
    Type("citext", q("Ab", "c")),
    Type("bytea", q("", "\\x00", "\\xfbff0a00")),
    Type("uuid", q("00000000-0000-0000-0000-000000000000", "ffe1d2c3-b4a5-4968-8776-655443322110")),
    Type(
        "date",
        q("0001-01-01", "1969-12-31", "9999-12-31", "12345-01-01", "-infinity"),
        altered=q("1582-10-10", "0044-03-15 BC", "infinity"),
    ),
    Type("time without time zone", q("00:00", "07:45:10.5", "23:59:59.999999")),
    Type("time(3) without time zone", q("00:00", "24:00"), held="time"),
    Type("time with time zone", q("00:00+00", "07:45:10.5+05:30", "23:59:59.999999-08")),
    Type("timestamp without time zone", [*MOMENTS, *q("-infinity")], altered=q("infinity")),
    Type("timestamp(3) without time zone", q("1960-03-10 02:30:00.25", "2024-03-10 02:30"), altered=q("infinity")),
    Type("timestamp with time zone", [*MOMENTS, *q("2024-03-10 02:30+01", "infinity", "-infinity")]),
    Type(
        "interval",
        q("0", "1 day 2 hours", "-3 days 00:00:01", "00:00:00.000001", "-00:00:01.5", "1 year 2 mons"),
        altered=q("infinity"),
    ),
    Type("bit(1)", q("0", "1")),
    Type("bit(10)", q("0000000000", "0000000101", "1000000000")),
    Type("bit varying(12)", q("000000000101", "100000000001"), altered=q("", "101", "0011")),
    Type("inet", q("192.0.2.7", "192.0.2.7/24", "2001:db8::1", "::ffff:192.0.2.1")),
    Type("cidr", q("192.0.2.7/32", "192.0.2.0/24", "2001:db8::/32")),
    Type("macaddr", q("08:00:2b:01:02:03", "ff:ff:ff:ff:ff:ff")),
    Type("macaddr8", q("08:00:2b:01:02:03:04:05", "ff:ff:ff:ff:ff:ff:ff:ff")),
    Type("json", q("null", '{"b": 1, "a": [1.0, "é"]}', "1e400", '"x"'), key=False),
    Type("jsonb", q("null", '{"b": 1, "a": [1.0, "é"]}', "0.10000000000000000001", '"x"'), key=False),
    Type("jsonb", q("null", '{"b": 1, "a": [1.0, "é"]}'), held="jsonb"),  # The sink makes no key of it.
    Type("jsonpath", q("$.a", "$.b[*] ? (@ > 1)"), key=False),
    Type("xml", q("<a/>", '<a b="1">é</a>'), key=False),
    Type("hstore", q("", "size=>9, hue=>red", 'a=>NULL, "b \\"c"=>"=>"'), key=False),
    Type("hstore", q("", "size=>9, hue=>red", 'a=>NULL, "b \\"c"=>"=>"'), held="hstore"),
    Type("ltree", q("a", "a.b.c")),
    Type("mood", q("sad", "so, so")),
    Type("positive", q("1", "2")),
    Type("pair", q("(1,a)", '(2,"b c")')),
    Type("integer[]", q("{}", "{1,NULL,3}", "{3,1}"), altered=q("{{1,2},{3,4}}")),
    Type("text[]", q("{}", '{"a,b",NULL,""}', "{a,b}")),
    Type("numeric(8,2)[]", q("{}", "{1.50,-2}"), key=False, held="numeric[]"),
    Type("uuid[]", q("{}", "{ffe1d2c3-b4a5-4968-8776-655443322110}")),
    Type("boolean[]", q("{t}", "{f,NULL}")),
    Type("double precision[]", q("{0.1}", "{1e300,-2}")),
    Type("date[]", q("{}", "{2024-02-29}"), key=False, held="date[]"),
    Type("timestamp without time zone[]", q("{}", "{2024-03-10 02:30:00.123456}"), key=False, held="timestamp[]"),
    Type("timestamp with time zone[]", q("{}", "{2024-03-10 02:30:00.123456+01}"), key=False, held="timestamptz[]"),
    Type("mood[]", q("{}", "{sad}")),
    Type("int4range", q("empty", "[1,5)", "(,)")),
    Type("int8range", q("empty", "[1,9223372036854775807)")),
    Type("numrange", q("empty", "(1.50,2]")),
    Type("daterange", q("empty", "[2024-01-01,infinity)")),
    Type("tsrange", q("empty", "[2024-01-01 10:00,2024-01-02)")),
    Type("tstzrange", q("empty", "[2024-01-01 10:00+02,)")),
    Type("int4multirange", q("{}", "{[1,3),[5,7)}")),
    Type("int8multirange", q("{}", "{[1,3)}")),
    Type("nummultirange", q("{}", "{[1.5,3)}")),
    Type("datemultirange", q("{}", "{[2024-01-01,2024-02-01)}")),
    Type("tsmultirange", q("{}", "{[2024-01-01,2024-02-01)}")),
    Type("tstzmultirange", q("{}", "{[2024-01-01Z,2024-02-01Z)}")),
    Type("point", q("(0,0)", "(1.5,-2e30)"), key=False, held="text"),
    Type("line", q("{1,-1,0}", "{0,1,2}"), key=False),
    Type("lseg", q("[(0,0),(1,1)]", "[(0,0),(1,2)]"), key=False),
    Type("box", q("(1,1),(0,0)", "(2,1),(0,0)"), key=False),
    Type("path", q("[(0,0),(1,1)]", "((0,0),(1,1))"), key=False),
    Type("polygon", q("((0,0),(1,1),(1,0))", "((0,0),(2,1),(1,0))"), key=False),
    Type("circle", q("<(0,0),1>", "<(0,0),2>"), key=False),
    Type("tsvector", q("", "'fat':2 'rat':3A", "cats dogs")),
    Type("tsquery", q("fat & rat", "!cat")),
    Type("oid", q("0", "4294967295")),
    Type("regclass", q("pg_class", "pg_type")),
    Type("pg_lsn", q("0/0", "FFFFFFFF/FFFFFFFF")),
    Type("pg_snapshot", q("10:20:10,14", "10:20:"), key=False),
    Type("txid_snapshot", q("10:20:10,14", "10:20:"), key=False),
    Type("xid", q("1", "4294967295"), key=False),
    Type("xid8", q("1", "18446744073709551615")),
    Type("cid", q("1", "2"), key=False),
    Type("tid", q("(0,1)", "(7,2)")),
]
POSTGRESQL_SETUP = """
CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
CREATE TYPE mood AS ENUM ('sad', 'so, so'); CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE TYPE pair AS (a integer, b text);
"""


def shapes(*texts):
    return [f"ST_GeomFromText('{text}')" for text in texts]


MYSQL = [
    Type("tinyint", ["-128", "0", "127"]),
    Type("tinyint(1)", ["0", "1", "2"]),
    Type("tinyint unsigned", ["0", "255"]),
    Type("smallint", ["-32768", "32767"]),
    Type("smallint unsigned", ["0", "65535"]),
    Type("mediumint", ["-8388608", "8388607"]),
    Type("mediumint unsigned", ["0", "16777215"]),
    Type("int", ["-2147483648", "2147483647"]),
    Type("int unsigned", ["0", "4294967295"]),
    Type("int(5) unsigned zerofill", ["0", "42"]),
    Type("bigint", ["-9223372036854775808", "9223372036854775807"]),
    Type("bigint unsigned", ["0", "9223372036854775807"], altered=["18446744073709551615"]),
    Type("decimal(38,10)", ["0", "-" + "9" * 28 + "." + "9" * 10, "12.5"]),
    Type("decimal(65,30)", ["0", "-" + "9" * 35 + "." + "9" * 30], held="numeric"),
    Type("float", ["0", "7.65", "-3.4e38", "1e-37"], altered=["7.654321"]),
    Type("double", ["0", "0.1", "-1.7976931348623157e308", "5e-324"]),
    Type("bit(1)", ["0", "1"]),
    Type("bit(7)", ["0", "5", "64"]),
    Type("bit(10)", ["0", "5", "512"], key=False),  # A snapshot reverses the bytes of such a key.
    Type("bit(64)", ["0", "18446744073709551615"]),
    Type("year", ["1901", "2155"], altered=["0"]),
    Type(
        "date",
        q("1000-01-01", "1969-12-31", "9999-12-31"),
        altered=q("0001-01-01", "0000-00-00", "1987-06-00", "1987-00-00"),
    ),
    Type("time(6)", q("00:00:00", "07:45:10.5", "23:59:59.999999")),
    Type("time", q("-838:59:59", "838:59:59"), held="interval"),
    Type(
        "datetime", q("1000-01-01", "1970-01-01", "9999-12-31 23:59:59"), altered=q("0000-00-00", "1987-06-00 10:00:00")
    ),
    Type("datetime(6)", q("1000-01-01", "2024-03-10 02:30:00.123456", "9999-12-31 23:59:59.999999")),
    Type("timestamp(6)", q("1970-01-01 00:00:01", "2038-01-19 03:14:07.999999"), altered=q("0000-00-00")),
    Type("char(6)", q("", "K9", " é")),
    Type("varchar(20)", [*TEXTS, r"'a\\b'"]),
    Type("varchar(20) character set latin1", q("é", "€")),
    Type("binary(4)", ["x'00000000'", "x'fbff0a00'", "x'fbff0a01'"]),
    Type("varbinary(8)", ["x''", "x'00'", "x'fbff0a00'"]),
    *(Type(f"{size}text", q("", 'é😀,"x"\n')) for size in ("tiny", "", "medium", "long")),
    *(Type(f"{size}blob", ["x''", "x'fbff0a00'"]) for size in ("tiny", "", "medium", "long")),
    Type("enum('plain','salt, coarse','it''s')", q("plain", "it's"), altered=q("salt, coarse")),
    Type("set('a','b c','d')", q("", "a", "a,b c,d")),
    Type("json", q("null", '{"b": 1, "a": [1.0, "é"]}', "18446744073709551615", '"x"'), key=False),
    Type(
        "geometry",
        [*shapes("POINT(3 4)", "LINESTRING(0 0,1 1)"), "ST_GeomFromText('POINT(3 4)', 3857)"],
        key=False,
        held="text",
    ),
    Type(
        "point",
        [*shapes("POINT(3 4)", "POINT(0.1 1e300)"), "ST_GeomFromText('POINT(3 4)', 4326)"],
        key=False,
        held="text",
    ),
    Type("linestring", shapes("LINESTRING(0 0,1 1)", "LINESTRING(1 1,0 0)"), key=False, held="text"),
    Type("polygon", shapes("POLYGON((0 0,1 0,1 1,0 0))", "POLYGON((0 0,2 0,1 1,0 0))"), key=False, held="text"),
    Type("multipoint", shapes("MULTIPOINT(0 0,1 1)", "MULTIPOINT(0 0)"), key=False, held="text"),
    Type("multilinestring", shapes("MULTILINESTRING((0 0,1 1))", "MULTILINESTRING((0 0,1 2))"), key=False, held="text"),
    Type(
        "multipolygon",
        shapes("MULTIPOLYGON(((0 0,1 0,1 1,0 0)))", "MULTIPOLYGON(((0 0,2 0,1 1,0 0)))"),
        key=False,
        held="text",
    ),
    Type(
        "geomcollection", shapes("GEOMETRYCOLLECTION EMPTY", "GEOMETRYCOLLECTION(POINT(1 1))"), key=False, held="text"
    ),
]


class Raw(NamedTuple):
    """A value of a deprecated BSON type, which the driver cannot write by itself."""

    code: int
    data: bytes


def string(text):
    return struct.pack("<i", len(text) + 1) + text.encode() + b"\0"


AN_ID, ANOTHER_ID = ObjectId("65f1a2b3c4d5e6f708192a3b"), ObjectId("f" * 24)
MONGODB = [
    Type("double", [0.5, -1.7976931348623157e308, 5e-324, float("nan"), float("inf")]),
    Type("string", ["", "a", 'é😀,"x"\n', "7"]),
    Type("object", [{"a": 1, "b": {"c": "x"}}, {"a": 2, "b": {"c": "x"}}], key=False),
    Type("array", [[1, 2], [2, 1]], key=False),
    Type("binData", [b"", b"\xfb\xff\0"]),
    Type("binData (UUID)", [Binary.from_uuid(UUID(int=1)), Binary.from_uuid(UUID(int=2**128 - 1))]),
    Type("undefined", [Raw(6, b"")], key=False, held="jsonb"),
    Type("objectId", [AN_ID, ANOTHER_ID]),
    Type("bool", [True, False]),
    Type("date", [DatetimeMS(0), DatetimeMS(-14182939500), DatetimeMS(253402300799999)]),
    Type("null", [None], key=False),
    Type("regex", [Regex("^a", "i"), Regex("^b")], key=False, gap=True),
    Type("dbPointer", [Raw(12, string("d.c") + each.binary) for each in (AN_ID, ANOTHER_ID)], key=False, gap=True),
    Type("javascript", [Code("a()"), Code("b()")], key=False),
    Type("symbol", [Raw(14, string("a")), Raw(14, string("b"))], key=False, held="jsonb"),
    Type("javascriptWithScope", [Code("a()", {"x": 1}), Code("a()", {"x": 2})], key=False, held="jsonb"),
    Type("int", [-(2**31), 0, 2**31 - 1]),
    Type("timestamp", [Timestamp(1, 1), Timestamp(1710037800, 4)], key=False),
    Type("long", [Int64(-(2**63)), Int64(2**63 - 1)]),
    Type("decimal", [Decimal128("10.50"), Decimal128("NaN")]),
    Type("decimal (large)", [Decimal128("-1E+30"), Decimal128("1E-6000")], key=False),
    Type("minKey", [MinKey()], key=False, held="jsonb"),
    Type("maxKey", [MaxKey()], key=False, held="jsonb"),
]
