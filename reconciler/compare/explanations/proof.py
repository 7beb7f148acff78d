"""Runs each kind's test on the rows in which a column differs, inside DuckDB."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from reconciler.compare.explanations.kinds import KINDS, Severity, Subject, Test, quoted
from reconciler.core.catalogue import Column, Kind

UNEXPLAINED = "unexplained"

_MAX_DETAILS = 100
_SAMPLES = 20


class Explained(NamedTuple):
    kind: str
    rows: int
    text: str
    details: list[str]
    """The commonest first. Those of a `time_shift` are its offsets in microseconds."""
    keys: list[Any]
    """A few of the rows."""
    severity: Severity = "unexplained"


@dataclass(frozen=True)
class Classified:
    """Which test, if any, holds on each row."""

    rows: str
    tests: list[tuple[str, Test, str]]
    """Each with its kind, and its condition now that the patterns are known."""

    @property
    def test(self) -> str:
        cases = " ".join(f"WHEN {holds} THEN {index}" for index, (_, _, holds) in enumerate(self.tests))
        return f"CASE WHEN false THEN -1 {cases} ELSE -1 END"

    def kinds(self) -> str:
        """A query of each row's `key`, its `kind`, and whether that `has_cause`."""
        names = [UNEXPLAINED, *(name for name, _, _ in self.tests)]
        causes = [False, *(test.severity != "unexplained" for _, test, _ in self.tests)]
        places = f"SELECT key, {self.test} + 2 AS place FROM ({self.rows})"
        return f"SELECT key, {names}[place] AS kind, {causes}[place] AS has_cause FROM ({places})"

    def keys_of(self, kind: str) -> str:
        indexes = [index for index, (name, _, _) in enumerate(self.tests) if name == kind]
        return f"SELECT key FROM ({self.rows}) WHERE list_contains({indexes}, {self.test})"


def classify(connection: DuckDBPyConnection, rows: str, subject: Subject) -> Classified:
    """`rows` is a query with `key` and the columns that the tests read."""
    classified = Classified(rows, [])
    [(differing,)] = connection.execute(f"SELECT count(*) FROM ({rows})").fetchall()
    for kind, make in KINDS:
        if not (test := make(subject)):
            continue
        unclaimed = f"(SELECT *, {differing} AS differing FROM ({rows}) WHERE {classified.test} = -1)"
        if holds := _condition(connection, unclaimed, test):
            classified.tests.append((kind, test, holds))
    return classified


def _condition(connection: DuckDBPyConnection, rows: str, test: Test) -> str | None:
    if test.among:
        query = f"SELECT 2 * count(*) FILTER ({test.holds}) >= greatest(count(*), 1) FROM {rows} WHERE {test.among}"
        if connection.execute(query).fetchall() != [(True,)]:
            return None
    if not test.pattern:
        return test.holds
    found = connection.execute(
        f"SELECT detail::VARCHAR FROM (SELECT {test.detail} AS detail, count(*) AS n, {test.pattern} AS proven "
        f"FROM {rows} WHERE {test.holds} GROUP BY 1) WHERE proven ORDER BY n DESC, 1 LIMIT {_MAX_DETAILS}"
    ).fetchall()
    details = ", ".join(quoted(detail) for (detail,) in found if "\0" not in detail)
    return f"CASE WHEN {test.holds} THEN ({test.detail})::VARCHAR IN ({details}) END" if details else None


def tally(connection: DuckDBPyConnection, classified: Classified) -> list[Explained]:
    """One entry for each kind: the largest first, and what is unexplained last."""
    details = " ".join(f"WHEN {index} THEN ({t.detail})::VARCHAR" for index, (_, t, _) in enumerate(classified.tests))
    groups = connection.execute(f"""
        SELECT test, sum(n), arg_min(detail, (-n, detail), 4), arg_min(keys, (-n, detail))
        FROM (
            SELECT test, CASE test {details} ELSE '' END AS detail, count(*) AS n, min(key, {_SAMPLES}) AS keys
            FROM (SELECT *, {classified.test} AS test FROM ({classified.rows})) GROUP BY 1, 2
        ) GROUP BY 1 ORDER BY 2 DESC, 1""").fetchall()
    found: dict[str, Explained] = {}
    for index, rows, commonest, keys in groups:
        one = Explained(UNEXPLAINED, rows, "No known pattern fits these rows.", commonest, keys)
        if index >= 0:
            kind, test, _ = classified.tests[index]
            one = Explained(kind, rows, test.says(commonest), commonest, keys, test.severity)
        if first := found.get(one.kind):
            text = f"{first.text} In other rows: {one.text}"
            severity = first.severity if first.severity == one.severity else "harmful"
            one = first._replace(rows=first.rows + rows, text=text, severity=severity)
        found[one.kind] = one
    return sorted(found.values(), key=lambda explained: (explained.kind == UNEXPLAINED, -explained.rows))


def explain_stale(
    connection: DuckDBPyConnection, stale: str, *, unit_us: int = 1, paired: int = 0, newest_us: int | None = None
) -> dict[str, int]:
    """A sweep's stale keys by kind of explanation, `unexplained` included.

    `stale` is a query whose two columns are the source's version and the warehouse's. `paired` counts the keys that
    both hold, and `newest_us` is the highest version in the warehouse.
    """
    rows = f"""
        SELECT 0 AS key, old_us::VARCHAR AS old, new_us::VARCHAR AS new, old_us, new_us, false AS behind
        FROM (SELECT nullif(a, 0) AS old_us, nullif(b, 0) AS new_us FROM ({stale}) versions(a, b))"""
    column = Column("updated_at", Kind.TIMESTAMP)
    classified = classify(connection, rows, Subject(column, column, unit_us, paired, newest_us or None))
    return {explained.kind: explained.rows for explained in tally(connection, classified)}
