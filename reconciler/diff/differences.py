"""From a loaded comparison to pieces that can be pickled and merged: the differing rows, and totals.

Nothing here reads a database or explains. Explanations look at all rows at once, so they wait for the merge.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Final, TypeAlias

import pyarrow as pa
from duckdb import DuckDBPyConnection
from msgspec import Struct

from reconciler.compare import rules
from reconciler.compare.bags import compare_bags
from reconciler.compare.engine import Comparison, Which
from reconciler.compare.spool import ArrowStream
from reconciler.compare.values import Domain, Match, match
from reconciler.core.errors import ConfigError
from reconciler.core.keys import Key
from reconciler.diff.selection import Selection
from reconciler.diff.shown import shown

SIDES: Final[tuple[Which, Which]] = ("old", "new")
CONFLICTS_SAMPLED: Final = 3
_COPIES_SAMPLED: Final = 4
_BATCH_ROWS: Final = 20_000
_CHARTED: Final = "BETWEEN epoch_us(DATE '1900-01-01') AND epoch_us(DATE '2200-01-01')"

Row: TypeAlias = tuple[str | None, ...]


class Totals(Struct):
    """Of one key-hash bucket, or of everything."""

    keys: int = 0
    old_rows: int = 0
    new_rows: int = 0
    paired: int = 0
    null_keys: int = 0
    undated: int = 0
    """Keys that no window can hold, as neither side gives them a time."""
    old_read: int = 0
    new_read: int = 0
    earliest_us: int | None = None
    latest_us: int | None = None
    newest_us: int | None = None
    """The highest version in new, in the window or not."""
    old_repeats: int = 0
    new_repeats: int = 0
    repeated_rows: int = 0
    """Exact repeats that the other side does not match."""
    repeated_keys: list[Key] = []
    conflicts: dict[tuple[Key, Which], list[Row]] = {}
    """The rows of the first few keys that are `duplicate`."""

    def merge(self, other: "Totals") -> None:
        sums = ("keys", "old_rows", "new_rows", "paired", "null_keys", "undated", "old_read", "new_read")
        for name in (*sums, "old_repeats", "new_repeats", "repeated_rows"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name, pick in (("earliest_us", min), ("latest_us", max), ("newest_us", max)):
            setattr(self, name, pick(filter(None, (getattr(self, name), getattr(other, name))), default=None))
        self.repeated_keys = sorted(self.repeated_keys + other.repeated_keys)[:CONFLICTS_SAMPLED]
        self.conflicts |= other.conflicts


Piece: TypeAlias = pa.RecordBatch | Totals


class Differences:
    """Merges pieces. The table `differences`, which exists once a key differs, has one row for each differing key:

    key, state, time                 `time` places the row in the chart
    old_version, new_version, stale  and `old_raw_N`, `new_raw_N`, `differs_N`, as in `joined`
    old_N, new_N                     likewise, but only for dates and times
    """

    def __init__(self, db: DuckDBPyConnection) -> None:
        self.db, self.totals = db, Totals()
        self.counts: Counter[str] = Counter()
        """By state."""
        self._created = False

    def add(self, piece: Piece) -> None:
        if isinstance(piece, Totals):
            self.totals.merge(piece)
            return
        self.counts.update({one["values"]: one["counts"] for one in piece["state"].value_counts().to_pylist()})
        verb = "INSERT INTO differences" if self._created else "CREATE TEMP TABLE differences AS"
        self.db.register("piece", ArrowStream(pa.Table.from_batches([piece])))
        self.db.execute(f"{verb} FROM piece")
        self.db.unregister("piece")
        self._created = True


def matches_of(selection: Selection) -> list[Match]:
    old, new = selection.old, selection.new
    pairs = zip(old.compared, new.compared, strict=True)
    return [match(before, after, old.timezone, new.timezone, selection.precision_us) for before, after in pairs]


def is_timed(pair: Match) -> bool:
    return pair.domain in (Domain.INSTANT, Domain.TIME)


def version_unit_us(selection: Selection) -> int:
    old, new = selection.old.updated_at, selection.new.updated_at
    return match(old, new, precision_us=selection.precision_us).unit_us if old and new else 1


def comparison_of(selection: Selection, db: DuckDBPyConnection) -> Comparison:
    return Comparison(
        db,
        selection.old,
        selection.new,
        key=selection.key_types,
        unit_us=version_unit_us(selection),
        precision_us=selection.precision_us,
    )


def find_differences(selection: Selection, comparison: Comparison) -> Iterator[Piece]:
    """Of a whole table, or of one of Spark's buckets. Yields the differing rows, if any, and then the totals."""
    db = comparison.db
    comparison.join()
    if not selection.old.key:
        yield from _unpaired_rows(selection, comparison)
        return
    _judge(selection, comparison)
    totals, differing = _totals(selection, comparison)
    if not differing:
        yield totals
        return
    fields = ["key", "state", "time", "old_version", "new_version", "stale"]
    for index, pair in enumerate(comparison.matches):
        fields += [f"old_raw_{index}", f"new_raw_{index}", f"state = 'changed' AND differs_{index} AS differs_{index}"]
        fields += [f"old_{index}", f"new_{index}"] if is_timed(pair) else []
    # A streamed join holds on to its memory, and would leave none for whoever stores the rows.
    db.execute(f"CREATE TEMP TABLE found AS SELECT {', '.join(fields)} FROM judged WHERE inside AND state IS NOT NULL")
    yield from db.sql("FROM found").to_arrow_reader(_BATCH_ROWS)
    first = f"SELECT key FROM found WHERE state = 'duplicate' ORDER BY key LIMIT {CONFLICTS_SAMPLED}"
    for (key,) in db.execute(first).fetchall():
        totals.conflicts |= {(key, which): _copies(comparison, which, key) for which in SIDES}
    yield totals


def _unpaired_rows(selection: Selection, comparison: Comparison) -> Iterator[Piece]:
    """Of sides with no key. Each row that has no equal on the other side is missing or extra, under a made-up key."""
    db, inside = comparison.db, _inside(selection, "scope")
    only_old, only_new = compare_bags(comparison, inside, listed=0)
    selects, counts = [], []
    for which, state in zip(SIDES, ("missing", "extra"), strict=True):
        _refuse_unreadable_window(selection, comparison, which)
        fields = [f"encode('{which} ' || row_number() OVER ()) AS key, '{state}' AS state, false AS stale"]
        fields += [f"NULL::BIGINT AS {name}" for name in ("time", "old_version", "new_version")]
        for index, pair in enumerate(comparison.matches):
            fields += [f"raw_{index} AS {which}_raw_{index}", f"false AS differs_{index}"]
            fields += [f"normal_{index} AS {which}_{index}"] if is_timed(pair) else []
        selects.append(f"SELECT {', '.join(fields)} FROM (SELECT *, unnest(range(unpaired)) FROM {which}_unpaired)")
        undated = "scope = 0" if selection.has_window else "false"
        counts += db.execute(f"""
            SELECT count(*) FILTER ({inside}), count(*) FILTER ({undated}), (SELECT count(*) FROM {which}_spool)
            FROM {which}_current""").fetchall()
    db.execute(f"CREATE TEMP TABLE found AS {' UNION ALL BY NAME '.join(selects)}")
    yield from db.sql("FROM found").to_arrow_reader(_BATCH_ROWS)
    (old_rows, old_undated, old_read), (new_rows, new_undated, new_read) = counts
    paired, undated_rows = old_rows - only_old.rows, max(old_undated, new_undated)
    yield Totals(old_rows + only_new.rows, old_rows, new_rows, paired, 0, undated_rows, old_read, new_read)


def _judge(selection: Selection, comparison: Comparison) -> None:
    """Makes the view `judged`, which adds `state`, `inside`, `time`, `*_count` and `*_repeats` to `joined`."""
    rows, source = {which: f"{which}_rows" for which in SIDES}, "joined"
    inside = [_inside(selection, f"{which}_scope") for which in SIDES]
    for which in SIDES:
        _refuse_unreadable_window(selection, comparison, which)
        if _count_copies(selection, comparison, which):
            source += f" LEFT JOIN {which}_copies USING (key)"
            rows[which] = f"least({which}_rows, {which}_distinct)"
            inside.append(f"coalesce({which}_inside, false)")
    # A loader that appends each version of a row may well append one twice.
    repeats = {w: "0" if comparison.spools[w].side.latest_by else f"{w}_rows - {w}_count" for w in SIDES}
    times = [f"CASE WHEN {_inside(selection, f'{w}_scope')} THEN nullif({w}_scope, 0) END" for w in SIDES]
    comparison.db.execute(f"""
        CREATE TEMP VIEW judged AS SELECT *,
            {rows["old"]} AS old_count, {rows["new"]} AS new_count,
            {repeats["old"]} AS old_repeats, {repeats["new"]} AS new_repeats,
            ({" OR ".join(inside)}) AND {"old_count > 0" if selection.deletes_ignored else "true"} AS inside,
            {rules.key_state("old_count", "new_count", "changed")} AS state,
            CASE WHEN coalesce({", ".join(times)}) {_CHARTED} THEN coalesce({", ".join(times)}) END AS time
        FROM {source}""")


def _count_copies(selection: Selection, comparison: Comparison, which: Which) -> bool:
    """Rows that differ only in a time that is read but not compared are repeats too. Any of them may be inside."""
    if not comparison.spools[which].has_repeats:
        return False
    side = comparison.spools[which].side
    raws = "".join(f", raw_{index}" for index in range(len(comparison.matches)))
    inside = _inside(selection, "scope") if side.scope else "true"
    made = comparison.db.execute(f"""
        CREATE TEMP TABLE {which}_copies AS
        SELECT {comparison.key_of("id")} AS key, count(*) AS {which}_distinct, bool_or(inside) AS {which}_inside
        FROM (
            SELECT id, bool_or({inside}) AS inside FROM {which}_spool s
            SEMI JOIN (SELECT id FROM {which}_current WHERE held > 1) c ON s.id IS NOT DISTINCT FROM c.id
            {"WHERE NOT deleted" if side.deleted_when else ""} GROUP BY id{raws}
        ) GROUP BY id""")
    return made.fetchall() != [(0,)]


def _inside(selection: Selection, scope: str) -> str:
    return rules.in_window(scope, selection.since_us, selection.until_us)


def _refuse_unreadable_window(selection: Selection, comparison: Comparison, which: Which) -> None:
    """Such a row would fall outside every window, and its loss would pass."""
    column = comparison.spools[which].side.scope
    query = f"SELECT 1 FROM {which}_spool WHERE scope IS NULL LIMIT 1"
    if selection.has_window and column and comparison.db.execute(query).fetchall():
        raise ConfigError(
            f"the {which} window column {column.name} holds values that are neither ISO-8601 times nor numbers; "
            f"name another with --{which}-window-column, or convert it in a query"
        )


def _totals(selection: Selection, comparison: Comparison) -> tuple[Totals, int]:
    """With how many keys differ."""
    undated = "coalesce(old_scope, 0) = 0 AND coalesce(new_scope, 0) = 0" if selection.has_window else "false"
    [(differing, *counts)] = comparison.db.execute(f"""
        SELECT count(state) FILTER (inside), count(*) FILTER (inside),
            coalesce(sum(old_count) FILTER (inside), 0), coalesce(sum(new_count) FILTER (inside), 0),
            count(*) FILTER (inside AND old_count = 1 AND new_count = 1),
            count(*) FILTER (inside AND contains(decode(key), chr(1) || chr(3))),
            count(*) FILTER (NOT inside AND {undated}),
            (SELECT count(*) FROM old_spool), (SELECT count(*) FROM new_spool),
            min(time), max(time), nullif(max(new_version), 0),
            coalesce(sum(old_repeats) FILTER (inside), 0), coalesce(sum(new_repeats) FILTER (inside), 0),
            coalesce(sum(abs(old_repeats - new_repeats)) FILTER (inside), 0),
            coalesce(min(key, {CONFLICTS_SAMPLED}) FILTER (inside AND old_repeats <> new_repeats), [])
        FROM judged""").fetchall()
    return Totals(*counts), differing


def _copies(comparison: Comparison, which: Which, key: Key) -> list[Row]:
    side = comparison.spools[which].side
    values = [shown(f"raw_{index}", column) for index, column in enumerate(side.compared)]
    newest = "try_cast(latest::VARCHAR AS DOUBLE) DESC NULLS LAST, latest DESC NULLS LAST"
    query = f"""
        SELECT DISTINCT {", ".join(values) or "NULL"}
        FROM (
            FROM {which}_spool WHERE {comparison.key_of("id")} = ?
            {f"QUALIFY rank() OVER (ORDER BY {newest}) = 1" if side.latest_by else ""}
        ) {"WHERE NOT deleted" if side.deleted_when else ""} ORDER BY ALL LIMIT {_COPIES_SAMPLED}"""
    return [row[: len(values)] for row in comparison.db.execute(query, [key]).fetchall()]
