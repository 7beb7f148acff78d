"""MySQL's SQL for checksums. It uses neither MD5 nor SHA1, which MySQL 9.6 lacks."""

from collections.abc import Sequence

from connectors.mysql.columns import printed, type_name
from connectors.sql.checksums import Hashing
from reconciler.core.catalogue import Column, Kind

_TEXTS = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set")
_BINARIES = ("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob")


class MySQLHashing(Hashing):
    def covers(self, column: Column) -> bool:
        if column.kind in (Kind.TEXT, Kind.BINARY):
            return type_name(column.declared) in (*_TEXTS, *_BINARIES)
        return column.kind not in (Kind.ARRAY, Kind.DOCUMENT, Kind.ANY)

    def remainder(self, value: str, column: Column, prime: int) -> str:
        # With an unsigned operand, a negative result further on would be an error.
        plain = column.kind is Kind.INT and not column.unsigned and type_name(column.declared) != "year"
        return f"{value} % {prime}" if plain else f"CAST(({value} + 0) % {prime} AS SIGNED)"

    def micros(self, value: str, column: Column) -> str:
        micros = f"TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '0001-01-01 00:00:00', {value})"
        if column.zoned:
            return micros
        # ALLOW_INVALID_DATES lets a column hold 31 February, which TIMESTAMPDIFF would take for 3 March.
        return f"IF(DAY({value}) < 29 OR DAY({value}) <= DAY(LAST_DAY({value})), {micros}, NULL)"

    def text(self, value: str, column: Column) -> str:
        match column.kind:
            case Kind.BINARY:
                value = f"LOWER(HEX({value}))"
            case Kind.FLOAT:
                value = self.trimmed(printed(value, column), ".0")
            case Kind.DECIMAL if column.scale:
                value = self.plain_decimal(value)
            case Kind.INT | Kind.TIME:
                value = printed(value, column)
        return f"CONVERT({value} USING utf8mb4)"

    def digest(self, line: str) -> str:
        # A line over max_allowed_packet is NULL. A random number then makes its bucket differ.
        return f"COALESCE(CAST(CONV(LEFT(SHA2({line}, 256), 15), 16, 10) AS SIGNED), CAST(RAND() * 1e15 AS SIGNED))"

    def joined(self, texts: Sequence[str]) -> str:
        return f"CONCAT({', '.join(texts)})"
