"""Where MariaDB differs from MySQL. The server's version decides, as a `mysql://` URL can name either."""

from dataclasses import replace

from connectors.mysql.spellings import SPELLINGS

MARIADB_SPELLINGS = replace(
    SPELLINGS,
    text="CAST({0} AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_nopad_bin",
    structured="JSON_NORMALIZE({0})",
    parsed="JSON_NORMALIZE({0})",
    time_micros="(TIME_TO_SEC({0}) * 1000000)",
)


def holds_json(quoted_column: str, create_table: str) -> bool:
    """JSON is a LONGTEXT with a check. information_schema hides checks from a user who may only SELECT."""
    return f"CHECK (json_valid({quoted_column}))" in create_table
