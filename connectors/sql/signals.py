"""A Debezium signal's filter and INSERT, in standard SQL. A connector overrides what it spells otherwise."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import uuid4

from reconciler.core.catalogue import Column
from reconciler.core.keys import Parts, stored_forms


class SqlSignals:
    def __init__(self, dialect: str) -> None:
        self._dialect = dialect

    def collection(self, schema: str, table: str) -> str | None:
        # A pattern that matches no table is parsed as a name, where a dot inside a part needs quotes.
        return f'"{schema}"."{table}"' if "." in schema + table else None

    def term(self, parts: Parts, typed: Sequence[Column], held_in: Sequence[Column]) -> str | None:
        """The values of a key of one column, or a condition for a longer one."""
        choices = [
            [self._literal(value, held) for value in stored_forms(part, column, held)]
            for part, column, held in zip(parts, typed, held_in, strict=True)
        ]
        if not all(choices):
            return None
        if len(choices) == 1:
            return ", ".join(choices[0])
        return " AND ".join(map(self._among, held_in, choices))

    def any_of(self, terms: Sequence[str], held_in: Sequence[Column]) -> str:
        # Debezium joins the filter to its own condition with a bare AND.
        return self._among(held_in[0], terms) if len(held_in) == 1 else f"({' OR '.join(terms)})"

    def insert(self, signal_table: str, signal: Mapping[str, Any]) -> str:
        name = ".".join(map(self._quoted, signal_table.split(".")))
        values = map(self.text, (str(uuid4()), signal["type"], json.dumps(signal["data"])))
        return f"INSERT INTO {name} VALUES ({', '.join(values)});"

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def binary(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def instant(self, utc: datetime) -> str:
        return f"'{utc}+00:00'"

    def _quoted(self, name: str) -> str:
        from sqlglot import exp  # Slow to import, and few commands need it.

        return exp.to_identifier(name, quoted=True).sql(self._dialect)

    def _among(self, column: Column, literals: Sequence[str]) -> str:
        name = self._quoted(column.name)
        values = [literal for literal in literals if literal != "NULL"]
        among = f"{name} IN ({', '.join(values)})"
        if len(values) == len(literals):
            return among
        return f"({among} OR {name} IS NULL)" if values else f"{name} IS NULL"

    def _literal(self, value: Any, column: Column) -> str:
        match value:
            case None:
                return "NULL"
            case bool() | int() | float():
                return str(value).upper()
            case Decimal():
                return format(value, "f")
            case bytes():
                return self.binary(value)
            case datetime() if column.zoned:
                return self.instant(value)
            case timedelta():
                seconds, micros = divmod(abs(value) // timedelta(microseconds=1), 10**6)
                sign = "-" if value < timedelta(0) else ""
                return f"'{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{micros:06}'"
        return self.text(str(value))
