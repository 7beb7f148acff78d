"""One side's rows in DuckDB, and which of them are current."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Final, Literal, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from reconciler.compare import documents, key_terms, moments, rules
from reconciler.compare.terms import Term, raw_type, raw_values
from reconciler.core.catalogue import Column, Kind
from reconciler.core.plan import Side

Which: TypeAlias = Literal["old", "new"]

_GATHERED_BYTES: Final = 8 * 2**20
_GATHERED_BATCHES: Final = 1_000


class Spool:
    """The table `{name}_spool` has `id`, `version`, `scope`, `latest`, `deleted`, `raw_N` and perhaps `normal_N`."""

    def __init__(self, name: Which, side: Side, key: Sequence[Column], compared: Sequence[Term], integer_id: bool):
        self.name: Which = name
        self.side, self.table = side, f"{name}_spool"
        self._compared = compared
        self._inputs: list[Term] = []
        parts = [Term(side.key[0])] if integer_id else map(key_terms.part_term, key, side.key)
        shown = [self._read(part) for part in parts]
        self.id = shown[0] if integer_id else key_terms.encoded(shown) or "''"
        self._key_inputs = len(self._inputs)
        self._fields = {"id": self.id}
        for field, column in (("version", side.updated_at), ("scope", side.scope)):
            if column:
                self._fields[field] = self._version(column)
        if side.latest_by:
            self._fields["latest"] = self._read(_comparable(side.latest_by))
        if side.deleted_when:
            self._fields["deleted"] = f"coalesce({self._read(rules.is_deleted(side.deleted_when))}, false)"
        for index, term in enumerate(compared):
            self._fields[f"raw_{index}"] = self._read(Term(term.column))
            if term.convert:
                self._fields[f"normal_{index}"] = self._read(term)
        self.has_repeats = False
        """Some key has several rows. It is known once `current` is called."""
        self._created = False
        self._spans: list[tuple[int, int]] | None = [] if integer_id else None
        """Each batch's lowest and highest id, for as long as none repeats within a batch."""

    def load(self, db: DuckDBPyConnection, batches: Iterable[pa.RecordBatch]) -> None:
        for rows in gathered(self._prepared(batch, self._inputs) for batch in batches):
            self._note_spans(rows)
            self._insert(db, rows)

    def key_inputs(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """What the SQL in `id` reads."""
        return self._prepared(batch, self._inputs[: self._key_inputs])

    def current(self, db: DuckDBPyConnection, collapse_repeats: bool) -> str:
        """A query with one row for each key that has a current row; `held` counts them."""
        if not self._created:
            empty = [pa.nulls(0, term.into if term.convert else raw_type(term.column)) for term in self._inputs]
            self._insert(db, pa.Table.from_batches([_batch(empty, 0)]))
        raws = [f"raw_{index}" for index in range(len(self._compared))]
        fields = ["id", *(f"{self._moment(field)} AS {field}" for field in ("version", "scope")), *raws]
        fields += [field for field in self._fields if field.startswith("normal_")]
        chosen = ", ".join(fields)
        live = "NOT deleted" if self.side.deleted_when else "true"
        single = f"SELECT {chosen}, 1::BIGINT AS held FROM {self.table} s"
        self.has_repeats = bool(self.side.key) and self._find_repeats(db)
        if not self.has_repeats:
            return f"{single} WHERE {live}"
        # Sorting is slow, so only the keys that repeat are sorted, and only once.
        repeats = f"JOIN {self.name}_repeats r ON s.id IS NOT DISTINCT FROM r.id"
        rows = f"SELECT s.* FROM {self.table} s SEMI {repeats}"
        if self.side.latest_by:
            rows += f" QUALIFY rank() OVER (PARTITION BY s.id ORDER BY {_newest_first(self.side.latest_by)}) = 1"
        distinct = "DISTINCT" if collapse_repeats or self.side.latest_by else ""
        order = ", ".join(["version DESC", "scope DESC", *raws])
        db.execute(
            f"""CREATE TEMP TABLE {self.name}_resolved AS SELECT *, count(*) OVER (PARTITION BY id) AS held
            FROM (SELECT {distinct} {chosen} FROM ({rows}) WHERE {live})
            QUALIFY row_number() OVER (PARTITION BY id ORDER BY {order}) = 1"""
        )
        return f"{single} ANTI {repeats} WHERE {live} UNION ALL FROM {self.name}_resolved"

    def readable_versions(self, db: DuckDBPyConnection) -> tuple[bool, bool]:
        """Whether some row's `updated_at` is a time, and whether some row's is there and is no time at all."""
        if not self.side.updated_at:
            return False, False
        query = f"SELECT bool_or(version <> 0), count(version) < count(*) FROM {self.table}"
        ((readable, unreadable),) = db.execute(query).fetchall()
        return bool(readable), unreadable

    def _moment(self, field: str) -> str:
        return f"coalesce({field}, 0)" if field in self._fields else "0::BIGINT"

    def _note_spans(self, rows: pa.Table) -> None:
        for ids in rows.column(0).chunks:
            if self._spans is None or ids.null_count or _has_repeats(ids):
                self._spans = None
                return
            lowest, highest = pc.min_max(ids).values()
            self._spans.append((lowest.as_py(), highest.as_py()))

    def _find_repeats(self, db: DuckDBPyConnection) -> bool:
        # Pages of a whole-number key usually prove that none repeats, which saves half of the join's time.
        if self._spans is not None and all(a[1] < b[0] for a, b in pairwise(sorted(self._spans))):
            return False
        query = f"SELECT id FROM {self.table} GROUP BY id HAVING count(*) > 1"
        return db.execute(f"CREATE TEMP TABLE {self.name}_repeats AS {query}").fetchall() != [(0,)]

    def _version(self, column: Column) -> str:
        """NULL in the spool only for a value that is there and is no time."""
        term = moments.version_term(column, self.side.timezone)
        if term.convert is None:
            return self._read(term)
        return f"CASE WHEN {self._read(Term(column))} IS NULL THEN 0 ELSE {self._read(term)} END"

    def _read(self, term: Term) -> str:
        self._inputs.append(term)
        return term.on(f"c{len(self._inputs) - 1}")

    def _prepared(self, batch: pa.RecordBatch, terms: Sequence[Term]) -> pa.RecordBatch:
        # By position, as a MongoDB field may be read twice, in two kinds.
        arrays = dict(zip(self.side.columns, batch.columns, strict=False))
        return _batch([term.apply(raw_values(arrays[term.column], term.column)) for term in terms], batch.num_rows)

    def _insert(self, db: DuckDBPyConnection, rows: pa.Table) -> None:
        verb = f"INSERT INTO {self.table}" if self._created else f"CREATE TEMP TABLE {self.table} AS"
        db.register("incoming", ArrowStream(rows))
        db.execute(f"{verb} SELECT {', '.join(f'{sql} AS {name}' for name, sql in self._fields.items())} FROM incoming")
        db.unregister("incoming")
        self._created = True


class ArrowStream:
    """Hides that this is a pyarrow Table, for which some releases of DuckDB import pyarrow.dataset and pandas."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Small batches together, as a statement costs a millisecond or two whatever its size."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if batch.num_rows:
            waiting.append(batch)
            size += batch.nbytes
        if size >= _GATHERED_BYTES or len(waiting) >= _GATHERED_BATCHES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _has_repeats(ids: pa.Array) -> bool:
    ascends = not pc.less(ids[:-1], ids[1:]).false_count
    return not ascends and len(ids.unique()) < len(ids)


def _batch(arrays: list[pa.Array], rows: int) -> pa.RecordBatch:
    arrays = arrays or [pa.nulls(rows, pa.bool_())]
    return pa.RecordBatch.from_arrays(arrays, [f"c{index}" for index in range(len(arrays))])


def _comparable(column: Column) -> Term:
    if column.kind is not Kind.DOCUMENT:
        return Term(column)

    def convert(text: str) -> str:
        value = documents.scalar(text)
        return str(value.micros if isinstance(value, documents.Instant) else value)

    return Term(column, convert=convert)


def _newest_first(column: Column) -> str:
    if raw_type(column) != pa.string():
        return "latest DESC NULLS LAST"
    # Digits and times are ordered by value. A DOUBLE orders all numbers roughly, and the next two break its ties.
    order = (
        "TRY_CAST(latest AS DOUBLE)",
        "TRY_CAST(split_part(latest, '.', 1) AS HUGEINT)",
        "TRY_CAST(regexp_replace(latest, '^(-?)\\d*', '\\10') AS DECIMAL(38, 37))",
        "TRY_CAST(latest AS TIMESTAMPTZ)",
        "CASE WHEN TRY_CAST(latest AS DOUBLE) IS NULL THEN latest END",
    )
    return ", ".join(f"{sql} DESC NULLS LAST" for sql in order)
