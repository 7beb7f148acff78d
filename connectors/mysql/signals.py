"""The literals of a Debezium signal that MySQL spells in its own way."""

from datetime import datetime

from connectors.sql.signals import SqlSignals


class MySQLSignals(SqlSignals):
    def text(self, value: str) -> str:
        """Means the same with and without NO_BACKSLASH_ESCAPES."""
        if "\\" in value or not value.isprintable():
            return f"_utf8mb4 X'{value.encode(errors='replace').hex()}'"
        return super().text(value)

    def instant(self, utc: datetime) -> str:
        return f"CONVERT_TZ('{utc}', '+00:00', @@session.time_zone)"
