"""How each database spells the few things that the `--sql` query needs. `{}` stands for an expression."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from reconciler.core.catalogue import Column, Kind

_NUMBERS = {Kind.INT, Kind.DECIMAL, Kind.FLOAT, Kind.BOOL}
_MOMENTS = {Kind.DATE, Kind.TIMESTAMP}
AS_MOMENTS = _MOMENTS | {Kind.TEXT}
_STRUCTURED = {Kind.JSON, Kind.ARRAY}


class Operand(NamedTuple):
    column: Column
    timezone: str | None = None


@dataclass(frozen=True)
class Dialect:
    name: str
    """sqlglot's."""
    text: str
    """Any value as text that is compared byte by byte."""
    distinct: str = "{} IS DISTINCT FROM {}"
    modulo: str = "MOD({}, {})"
    unpadded: str = "RTRIM({})"
    double: str = "CAST({} AS DOUBLE)"
    exact: str = "{}"
    """A number, beside one of another type."""
    flag: str = "CAST({} AS INTEGER)"
    hexadecimal: str = "LOWER(HEX({}))"
    structured: str = "{}"
    """JSON or an array, in a form that ignores spacing and the order of keys."""
    parsed: str = "{}"
    """The same, of text."""
    wall_clock: str = "CAST({} AS TIMESTAMP)"
    utc: str = "({} AT TIME ZONE 'UTC')"
    """The wall clock in UTC of a zoned time."""
    from_zone: str | None = "({} AT TIME ZONE {} AT TIME ZONE 'UTC')"
    moment: str = "TIMESTAMP '{}'"
    micros: str = "EPOCH_US({})"
    time_micros: str = "EPOCH_US({})"
    first: str = "FIRST_VALUE({})"
    last: str = "LAST_VALUE({})"
    ending: str = ""
    caveat: str = ""
    spans_databases: bool = False
    """A query can read every database of its server, or every dataset of its project."""

    def quote(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def literal(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.name)

    def comparable(self, own: Operand, other: Operand) -> str:
        """A column, in a type that it can share with its twin without loss."""
        column, twin = own.column, other.column
        value, kinds = self.quote(column.name), {column.kind, twin.kind}
        if kinds <= _NUMBERS:
            return self._number(value, column, twin)
        if kinds == {Kind.DATE} or kinds == {Kind.TIME} or kinds == {Kind.BINARY}:
            return value
        if kinds & _MOMENTS and kinds <= AS_MOMENTS:
            return self.as_moment(own)
        if kinds & _STRUCTURED and kinds <= _STRUCTURED | {Kind.TEXT}:
            return (self.parsed if column.kind is Kind.TEXT else self.structured).format(value)
        text = self.text.format(self.hexadecimal.format(value) if column.kind is Kind.BINARY else value)
        if any(one.padded and one.kind is Kind.TEXT for one in (column, twin)):
            text = self.unpadded.format(text)
        return f"REPLACE(LOWER({text}), '-', '')" if Kind.UUID in kinds and len(kinds) > 1 else text

    def as_moment(self, own: Operand) -> str:
        """As a wall clock in UTC."""
        value = self.quote(own.column.name)
        if own.column.zoned:
            return self.utc.format(value)
        if own.column.kind is not Kind.TIMESTAMP or self.name in ("sqlite", "clickhouse"):
            value = self.wall_clock.format(value)
        if own.timezone and own.column.kind is Kind.TIMESTAMP and self.from_zone:
            return self.from_zone.format(value, self.literal(own.timezone))
        return value

    def _number(self, value: str, column: Column, twin: Column) -> str:
        if column.declared == twin.declared:
            return value
        if column.kind is Kind.BOOL and twin.kind is not Kind.BOOL:
            value = self.flag.format(value)
        return (self.double if Kind.FLOAT in (column.kind, twin.kind) else self.exact).format(value)


_POSTGRES = Dialect(
    "postgres",
    text='CAST({} AS TEXT) COLLATE "C"',
    double="CAST({} AS DOUBLE PRECISION)",
    hexadecimal="ENCODE({}, 'hex')",
    structured="TO_JSONB({})",
    parsed="CAST({} AS JSONB)",
    micros="EXTRACT(EPOCH FROM {}) * 1000000",
    time_micros="EXTRACT(EPOCH FROM {}) * 1000000",
)
_DUCKDB = Dialect(
    "duckdb",
    text="CAST({} AS TEXT) COLLATE C",
    structured="JSON_NORMALIZE(TO_JSON({}))",
    parsed="JSON_NORMALIZE({})",
    caveat="JSON numbers are compared as written: 1.0 is not 1.",
)
_MYSQL = Dialect(
    "mysql",
    text="CAST({} AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_0900_bin",
    distinct="NOT ({} <=> {})",
    flag="({} + 0)",
    parsed="CAST({} AS JSON)",
    wall_clock="CAST({} AS DATETIME(6))",
    # CAST(… AT TIME ZONE …) loses microseconds.
    utc="TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP({}) * 1000000, TIMESTAMP '1970-01-01 00:00:00.000000')",
    from_zone="CONVERT_TZ({}, {}, '+00:00')",
    micros="(TO_SECONDS({0}) * 1000000 + MICROSECOND({0}))",
    time_micros="TIMESTAMPDIFF(MICROSECOND, CAST('00:00' AS TIME), {})",
    spans_databases=True,
)
_SQLITE = Dialect(
    "sqlite",
    text="CAST({} AS TEXT) COLLATE BINARY",
    distinct="{} IS NOT {}",
    modulo="(({}) % {})",
    double="CAST({} AS REAL)",
    structured="JSON({})",
    parsed="JSON({})",
    # SQLite's own functions round to milliseconds, so the fraction goes around them.
    wall_clock=(
        "(DATETIME(SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 20), '.0123456789'))"
        " || SUBSTR(PRINTF('%.6f', IIF(SUBSTR({0}, 20, 1) = '.', CAST(SUBSTR({0}, 20) AS REAL), 0)), 2))"
    ),
    from_zone=None,
    moment="'{}'",
    micros="(STRFTIME('%s', SUBSTR({0}, 1, 19)) * 1000000 + SUBSTR({0}, 21))",
    time_micros="(STRFTIME('%s', SUBSTR({0}, 1, 8)) * 1000000 + ROUND(CAST(SUBSTR({0}, 9) AS REAL) * 1000000))",
    caveat="JSON is compared as written, spacing aside: the order of keys counts.",
)
_BIGQUERY = Dialect(
    "bigquery",
    text="CAST({} AS STRING)",
    double="CAST({} AS FLOAT64)",
    flag="CAST({} AS INT64)",
    hexadecimal="TO_HEX({})",
    unpadded="RTRIM({}, ' ')",
    structured="TO_JSON_STRING({})",
    parsed="TO_JSON_STRING(PARSE_JSON({}))",
    wall_clock="CAST({} AS DATETIME)",
    utc="DATETIME({})",
    from_zone="DATETIME(TIMESTAMP({}, {}))",
    moment="DATETIME '{}'",
    micros="UNIX_MICROS(TIMESTAMP({}))",
    time_micros="TIME_DIFF({}, TIME '00:00:00', MICROSECOND)",
    spans_databases=True,
)
_CLICKHOUSE = Dialect(
    "clickhouse",
    text="toString({})",
    distinct="[{}] != [{}]",
    modulo="modulo({}, {})",
    double="toFloat64({})",
    exact="toDecimal256({}, 30)",
    flag="toUInt8({})",
    structured="toJSONString({})",
    wall_clock="toDateTime64({}, 6, 'UTC')",
    utc="toDateTime64({}, 6, 'UTC')",
    from_zone=None,
    moment="toDateTime64('{}', 6, 'UTC')",
    micros="toUnixTimestamp64Micro({})",
    time_micros="toInt64(toDecimal64({}, 6) * 1000000)",
    first="first_value_respect_nulls({})",
    last="last_value_respect_nulls({})",
    ending="\nSETTINGS prefer_column_name_to_alias = 1",
    caveat="JSON in a String is compared as written.",
    spans_databases=True,
)
DIALECTS = {dialect.name: dialect for dialect in (_POSTGRES, _DUCKDB, _MYSQL, _SQLITE, _BIGQUERY, _CLICKHOUSE)}
