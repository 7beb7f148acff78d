"""PostgreSQL's SQL for `diff --sql`."""

from reconciler.core.spellings import Spellings

_MICROS = "(EXTRACT(EPOCH FROM {0}) * 1000000)"

SPELLINGS = Spellings(
    text='CAST({0} AS TEXT) COLLATE "C"',
    hexadecimal="ENCODE({0}, 'hex')",
    structured="TO_JSONB({0})",
    parsed="CAST({0} AS JSONB)",
    from_zone="({0} AT TIME ZONE {1} AT TIME ZONE 'UTC')",
    micros=_MICROS,
    time_micros=_MICROS,
)
