"""Adds up what a table's ranges, or Spark's buckets, have shown."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias, Union

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reconciler.core.errors import ConfigError
from reconciler.core.plan import Plan
from reconciler.sweep.balance import RowCounts, row_gaps, scope_gaps, total
from reconciler.verdict.observations import Checkpoint, Reading, Swept

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

_KEPT_STALE_VERSIONS: Final = 200


class Counts(Struct, frozen=True):
    """Of a part of a table. Checkpoints store it."""

    ended: int = 0
    source_rows: int = 0
    warehouse_rows: int = 0
    paired: int = 0
    """The source's rows whose key the warehouse holds."""
    newest_us: int = 0
    """The warehouse's highest version, or 0."""
    has_versions: tuple[bool, bool] = (False, False)
    """In the source and in the warehouse: some row's `updated_at` is a time."""
    has_unreadable: tuple[bool, bool] = (False, False)
    """Some row's is there, and is no time."""
    rows: tuple[RowCounts, RowCounts] = (RowCounts(), RowCounts())
    """In the source and in the warehouse."""
    skipped_rows: bool = False
    """The part has rows outside the window or the scope that were not read."""

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            max(self.ended, other.ended),
            self.source_rows + other.source_rows,
            self.warehouse_rows + other.warehouse_rows,
            self.paired + other.paired,
            max(self.newest_us, other.newest_us),
            _either(self.has_versions, other.has_versions),
            _either(self.has_unreadable, other.has_unreadable),
            (total((self.rows[0], other.rows[0])), total((self.rows[1], other.rows[1]))),
            self.skipped_rows or other.skipped_rows,
        )

    @property
    def unreadable_side(self) -> int | None:
        """0 for the source and 1 for the warehouse, if its `updated_at` has values and none is a time."""
        return next((side for side in (0, 1) if self.has_unreadable[side] and not self.has_versions[side]), None)


def equal_counts(ended: int, rows: int, newest_us: int) -> Counts:
    """Of rows that are known to be the same on both sides, and so were not compared again."""
    side, versioned = RowCounts(rows, rows), bool(newest_us)
    return Counts(ended, rows, rows, rows, newest_us, (versioned, versioned), rows=(side, side))


class RangeDone(NamedTuple):
    """All that lies below `high` has been told."""

    position: int
    high: str
    share: float


Piece: TypeAlias = Union[list[Reading], "pa.RecordBatch", Counts, RangeDone, int]
"""Suspects; the source's and the warehouse's versions of the stale ones; counts; and rows that the sides sent."""


class Totals(Struct):
    """A sweep so far. A Checkpoint stores it, so give each new field a default."""

    began: int
    reads: str
    """A digest of what the plan reads. After a change of that, the ranges that were done prove nothing."""
    position: int | None = None
    low: str | None = None
    """The key's part by which the table is cut, and where the next range begins."""
    share: float = 0.0
    counts: Counts = Counts()
    sent: int | None = None
    suspects: int = 0
    stale: int = 0
    stale_versions: list[tuple[int, int]] = []
    """The first few. After a restart only these can be explained with those that follow."""

    @classmethod
    def start(cls, plan: Plan, resume: bytes, now: int) -> "Totals":
        fresh = cls(now, _digest(plan))
        with suppress(msgspec.DecodeError):
            if (stored := msgspec.msgpack.decode(resume, type=cls)).reads == fresh.reads:
                return stored
        return fresh


def add_up(
    plan: Plan, totals: Totals, pieces: Iterable[Piece], open_db: Callable[[], "DuckDBPyConnection"], windowed: bool
) -> Iterator[list[Reading] | Checkpoint | Swept]:
    """Counts come before their suspects. Stale keys are explained together, so a pattern does not depend on ranges."""
    stale = _StaleVersions(totals, open_db)
    for piece in pieces:
        if isinstance(piece, Counts):
            totals.counts += piece
        elif isinstance(piece, int):
            totals.sent = (totals.sent or 0) + piece
        elif isinstance(piece, list):
            _refuse_unreadable_versions(plan, totals.counts)
            totals.suspects += len(piece)
            yield piece
        elif isinstance(piece, RangeDone):
            totals.position, totals.low, totals.share = piece
            yield Checkpoint(totals.began, plan.id, totals.counts.ended, piece.share, msgspec.msgpack.encode(totals))
        else:
            stale.add(piece)
    counts = totals.counts
    _refuse_unreadable_versions(plan, counts)
    swept = Swept(totals.began, plan.id, counts.ended, counts.source_rows, counts.warehouse_rows, totals.suspects)
    swept.gaps = row_gaps(plan, *counts.rows, totals.sent)
    if not windowed:
        current = counts.rows[0].current + counts.rows[1].current + counts.skipped_rows
        swept.gaps += scope_gaps(plan, current, counts.source_rows + counts.warehouse_rows)
    if totals.stale:
        swept.explanations = stale.explain(plan)
    yield swept


class _StaleVersions:
    """A table in DuckDB, which is not started for a sweep that finds none."""

    def __init__(self, totals: Totals, open_db: Callable[[], "DuckDBPyConnection"]) -> None:
        self._totals, self._open_db = totals, open_db
        self._earlier = list(totals.stale_versions)
        self._forgotten = totals.stale - len(self._earlier)

    def add(self, versions: "pa.RecordBatch") -> None:
        import pyarrow as pa

        from reconciler.compare.spool import ArrowStream

        totals, db = self._totals, self._table()
        totals.stale += versions.num_rows
        kept = versions[: _KEPT_STALE_VERSIONS - len(totals.stale_versions)]
        totals.stale_versions += zip(*(column.to_pylist() for column in kept.columns), strict=True)
        db.register("incoming", ArrowStream(pa.Table.from_batches([versions])))
        db.execute("INSERT INTO stale_versions FROM incoming")

    def explain(self, plan: Plan) -> dict[str, int]:
        from reconciler.compare.explanations import explain_stale

        db, counts = self._table(), self._totals.counts
        if self._earlier:
            db.execute(f"INSERT INTO stale_versions VALUES {', '.join(map(str, self._earlier))}")
        paired = counts.paired - self._forgotten
        found = explain_stale(
            db, "FROM stale_versions", unit_us=plan.unit_us, paired=paired, newest_us=counts.newest_us
        )
        if self._forgotten:
            found["unexplained"] = found.get("unexplained", 0) + self._forgotten
        return found

    def _table(self) -> "DuckDBPyConnection":
        return self._open_db().execute("CREATE TEMP TABLE IF NOT EXISTS stale_versions (old BIGINT, new BIGINT)")


def _either(first: tuple[bool, bool], second: tuple[bool, bool]) -> tuple[bool, bool]:
    return first[0] or second[0], first[1] or second[1]


def _digest(plan: Plan) -> str:
    """The estimates change at each discovery, and the columns that are not read do not matter."""
    sides = [
        side and replace(side, table=replace(side.table, estimated_rows=None, columns=()))
        for side in (plan.source, plan.warehouse)
    ]
    reads = (plan.id, sides, plan.unit_us, plan.precision_us, plan.scope_us, plan.ignore_deletes)
    return blake2b(msgspec.json.encode(reads), digest_size=8).hexdigest()


def _refuse_unreadable_versions(plan: Plan, counts: Counts) -> None:
    """An odd value counts as NULL, but a column of nothing else would make every stale row look synced."""
    if (index := counts.unreadable_side) is None:
        return
    side, name = ((plan.source, "source"), (plan.warehouse, "warehouse"))[index]
    if side and side.updated_at:
        raise ConfigError(
            f"{side.updated_at.name} of {plan.name} holds neither ISO-8601 times nor numbers in the {name}; "
            f"set tables.{plan.table}.updated_at to another column, or to false"
        )
