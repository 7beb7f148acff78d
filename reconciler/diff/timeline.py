"""Differing rows over time, across the whole span of the rows compared, so that a cluster shows as one."""

from reconciler.core import versions
from reconciler.diff.differences import Differences
from reconciler.diff.model import Period, Timeline

MAX_PERIODS = 72

_UNITS_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "month": 2_629_746, "year": 31_556_952}


def timeline(differences: Differences, column: str) -> Timeline | None:
    """None if no differing row has a time."""
    db, first, last = differences.db, differences.totals.earliest_us, differences.totals.latest_us
    if first is None or last is None:
        return None
    span = (last - first) / versions.SECOND
    unit = next((unit for unit, seconds in _UNITS_SECONDS.items() if span / seconds + 2 <= MAX_PERIODS), "decade")

    def start_of(micros: object) -> str:
        return f"date_trunc('{unit}', make_timestamp({micros}::BIGINT))::TIMESTAMP"

    found: dict[int | None, dict[str, int]] = {}
    query = f"SELECT epoch_us({start_of('time')}), state, count(*) FROM differences GROUP BY ALL"
    for start, state, rows in db.execute(query).fetchall():
        found.setdefault(start, {})[state] = rows
    undated = sum(found.pop(None, {}).values())
    if not found:
        return None
    series = f"generate_series({start_of(f'({first})')}, {start_of(f'({last})')}, INTERVAL 1 {unit}) series(start)"
    starts = db.execute(f"SELECT epoch_us(start) FROM {series} ORDER BY 1").fetchall()
    return Timeline(column, unit, [Period(versions.iso(at), **found.get(at, {})) for (at,) in starts], undated)
