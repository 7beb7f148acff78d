"""The literals of a Debezium signal that PostgreSQL spells in its own way."""

from connectors.sql.signals import SqlSignals


class PostgreSQLSignals(SqlSignals):
    def text(self, value: str) -> str:
        """Means the same with and without standard_conforming_strings."""
        if "\\" in value or not value.isprintable():
            return "E'" + "".join(c if c.isprintable() and c not in "\\'" else f"\\U{ord(c):08x}" for c in value) + "'"
        return super().text(value)

    def binary(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"
