"""Values as a report shows them."""

from collections.abc import Sequence
from itertools import zip_longest

from reconciler.compare import documents
from reconciler.compare.moments import DAY_US
from reconciler.core.calendar import INVALID_DAYS
from reconciler.core.catalogue import ZERO_DATE_DAYS, ZERO_DATE_US, Column, Kind
from reconciler.core.versions import MAX_US, MIN_US, SECOND

MAX_SHOWN = 120
_CONTEXT = 30


def shown(raw: str, column: Column) -> str:
    """DuckDB SQL for the text of a raw value."""
    match column.kind:
        case Kind.TIMESTAMP:
            text = f"make_timestamp({raw})::VARCHAR"
            return _on_calendar(raw, text, ZERO_DATE_US, "0000-00-00 00:00:00", 1)
        case Kind.DATE:
            return _on_calendar(raw, f"(DATE '1970-01-01' + {raw})::VARCHAR", ZERO_DATE_DAYS, "0000-00-00", DAY_US)
        case Kind.TIME:
            # MySQL's TIME is a duration: it can be negative, or longer than a day.
            parts = f"abs({raw}) // {3600 * SECOND}, abs({raw}) // {60 * SECOND} % 60, abs({raw}) // {SECOND} % 60"
            text = f"printf('%s%02d:%02d:%02d.%06d', if({raw} < 0, '-', ''), {parts}, abs({raw}) % {SECOND})"
            return f"rtrim(rtrim({text}, '0'), '.')"
        case Kind.BINARY:
            return f"lower(hex({raw}))"
        case Kind.FLOAT if column.bits == 32:
            return f"{raw}::FLOAT::VARCHAR"
        case Kind.DOCUMENT:
            return f"""CASE WHEN starts_with({raw}, '"') THEN coalesce(try({raw} ->> '$'), {raw}) ELSE {raw} END"""
        case Kind.TEXT if column.padded:
            return f"rtrim({raw}, ' ')"
    return f"{raw}::VARCHAR"


def _on_calendar(raw: str, text: str, zero: int, zero_text: str, unit_us: int) -> str:
    per_day = DAY_US // unit_us
    since = f"({raw} - {INVALID_DAYS.start * per_day})"
    day = f"({since} // {per_day})"
    invalid = f"printf('%04d-%02d-%02d', {day} // 32 // 13, {day} // 32 % 13, {day} % 32)"
    if per_day > 1:
        invalid += f" || substr(make_timestamp({since} % {per_day})::VARCHAR, 11)"
    # Twice the calendar's span leaves room for PostgreSQL's dates BC.
    return (
        f"CASE WHEN {raw} = {zero} THEN '{zero_text}' WHEN {raw} > {2 * MAX_US // unit_us} THEN 'infinity' "
        f"WHEN {raw} BETWEEN {INVALID_DAYS.start * per_day} AND {INVALID_DAYS.stop * per_day} THEN {invalid} "
        f"WHEN {raw} < {4 * MIN_US // unit_us} THEN '-infinity' ELSE {text} END"
    )


def shortened(values: Sequence[str | None], as_json: bool = False) -> list[str | None]:
    """Long values are cut around the place where they begin to differ."""
    texts = [value for value in values if value is not None]
    if all(len(text) <= MAX_SHOWN for text in texts):
        return list(values)
    if as_json:
        # Otherwise they would part at the first space or reordered field, which is no difference.
        return shortened([value and documents.canonical(value) for value in values])
    parting = next((at for at, letters in enumerate(zip_longest(*texts)) if len(set(letters)) > 1), 0)
    start = max(parting - _CONTEXT, 0)
    end = start + 2 * _CONTEXT
    return [v and f"{'…' if start else ''}{v[start:end]}{'…' if len(v) > end else ''}" for v in values]
