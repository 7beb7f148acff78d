"""MySQL's SQL for `diff --sql`."""

from reconciler.core.spellings import Spellings

SPELLINGS = Spellings(
    text="CAST({0} AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_0900_bin",
    flag="({0} + 0)",
    structured="{0}",
    parsed="CAST({0} AS JSON)",
    wall_clock="CAST({0} AS DATETIME(6))",
    # CAST(… AT TIME ZONE …) loses microseconds.
    utc="TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP({0}) * 1000000, TIMESTAMP '1970-01-01 00:00:00.000000')",
    from_zone="CONVERT_TZ({0}, {1}, '+00:00')",
    micros="TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', {0})",
    time_micros="TIMESTAMPDIFF(MICROSECOND, CAST('00:00' AS TIME), {0})",
    spans_databases=True,
)
