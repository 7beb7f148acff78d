"""PostgreSQL's SQL for checksums. It needs no extension."""

import re

from connectors.postgresql.columns import printed
from connectors.sql.checksums import Hashing
from reconciler.core.catalogue import Column, Kind
from reconciler.core.versions import MIN_US

_TEXTS = re.compile(r"(text|citext|character varying|character|bpchar)(\(\d+\))?")


class PostgreSQLHashing(Hashing):
    def covers(self, column: Column) -> bool:
        if column.kind is Kind.TEXT:
            # Other types, such as inet, print in one way and cast to text in another.
            return bool(_TEXTS.fullmatch(column.declared))
        return column.kind not in (Kind.ARRAY, Kind.DOCUMENT, Kind.ANY)

    def remainder(self, value: str, column: Column, prime: int) -> str:
        return f"{value}{'::int' * (column.kind is Kind.BOOL)}::int8 % {prime}"

    def micros(self, value: str, column: Column) -> str:
        # date_part is much quicker than extract. Its double holds every microsecond within 2**32 seconds of 1970.
        near = f"(date_part('epoch', {value}) * 1e6::float8)::int8 + {-MIN_US}"
        clock = f"(date_part('epoch', {value}::timestamp::time) * 1e6::float8)::int8"
        far = f"({value}::date - DATE '0001-01-01') * 86400000000 + {clock}"
        return (
            f"CASE WHEN {value} BETWEEN '1902-01-01' AND '2038-01-01' THEN {near}"
            f" WHEN {value} >= '0001-01-01' AND {value} < '10000-01-01' THEN {far} END"
        )

    def text(self, value: str, column: Column) -> str:
        text = f"({printed(value, column)})::text"
        if column.kind is Kind.DECIMAL:
            text = f"CASE WHEN strpos({text}, '.') > 0 THEN {self.plain_decimal(text)} ELSE {text} END"
        return f'({text} COLLATE "C")'

    def digest(self, line: str) -> str:
        return f"('x' || left(encode(sha256(convert_to({line}, 'UTF8')), 'hex'), 15))::bit(60)::int8"
