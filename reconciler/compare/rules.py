"""The rules about rows and keys, as SQL. Those about values are `values.match` and `Match.equal`.

The engine runs this SQL in DuckDB, and `diff --sql` has sqlglot print the same SQL for another database. So it keeps to
what every database can say. It is plain text because sqlglot is slow to import, and a sweep has no need of it.
"""

from reconciler.compare.terms import Term
from reconciler.core.catalogue import ZERO_DATE_DAYS, ZERO_DATE_US, Column, Kind


def key_state(old_rows: str, new_rows: str, changed: str) -> str:
    """How a key differs, given how many distinct rows each side has for it. NULL if it does not."""
    return (
        f"CASE WHEN {old_rows} > 1 OR {new_rows} > 1 THEN 'duplicate' WHEN {new_rows} = 0 THEN 'missing'"
        f" WHEN {old_rows} = 0 THEN 'extra' WHEN {changed} THEN 'changed' END"
    )


def in_window(micros: str, since_us: int | None, until_us: int | None) -> str:
    """Never NULL. A row that has no time is in no window."""
    bounds = ((">=", since_us), ("<", until_us))
    tests = "".join(f" AND {micros} {operator} {bound}" for operator, bound in bounds if bound is not None)
    return f"coalesce({micros} <> 0{tests}, false)" if tests else "true"


def is_deleted(marker: Column) -> Term:
    """Whether a `deleted_when` column is set. NULL counts as not set."""
    match marker.kind:
        case Kind.BOOL:
            return Term(marker)
        case Kind.INT | Kind.FLOAT | Kind.TIME:
            return Term(marker, "@ <> 0")
        case Kind.TIMESTAMP | Kind.DATE:
            # A column that cannot be NULL holds the epoch or a zero date instead.
            return Term(marker, f"@ NOT IN (0, {ZERO_DATE_DAYS if marker.kind is Kind.DATE else ZERO_DATE_US})")
        case Kind.BINARY:
            return Term(marker, "replace(hex(@), '0', '') <> ''")
    # Without its zeros, `0.00` is a point.
    return Term(marker, """replace(replace(replace(lower(@), ' ', ''), '"', ''), '0', '') NOT IN ('', '.', 'false')""")
