"""Reads hints and summaries from the source, on a thread of its own."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from hashlib import blake2b
from queue import Empty, SimpleQueue
from typing import Final

import pyarrow as pa

from reconciler.compare.pairs import versions_in
from reconciler.compare.terms import raw_type
from reconciler.compare.union import Connections
from reconciler.config.connections import Source
from reconciler.core.catalogue import Column, Table
from reconciler.core.errors import ReconcilerError
from reconciler.core.hints import HintsAtChanges
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import Database
from reconciler.core.versions import Version
from reconciler.durations import now_us
from reconciler.lookup.source import Hints, SourceId, Summarised, sources_of
from reconciler.verdict.source_changes import SourceSummary

log = logging.getLogger(__name__)

NEWEST_VERSIONS: Final = 100
"""More than one, so that a few rows that are dated in the future hide no change."""
MAX_ROWS_TO_HASH: Final = 10_000
"""An update of a larger table that has no `updated_at` is not noticed."""

_IDLE_S = 30.0


class BackgroundSourceReader:
    """Belongs to the thread that folds, but for `keep_reading`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._jobs: SimpleQueue[Callable[[Connections], Hints | Summarised]] = SimpleQueue()
        self._answers: SimpleQueue[Hints | Summarised] = SimpleQueue()

    def ask_for_hints(self, plans: Sequence[Plan]) -> None:
        self._jobs.put(lambda connections: read_hints(connections, plans))

    def ask_for_summary(self, plan: Plan, source: SourceId) -> None:
        self._jobs.put(lambda connections: _try_summarising(connections, plan, source))

    def take(self) -> Hints | Summarised | None:
        return None if self._answers.empty() else self._answers.get()

    def keep_reading(self, stop: threading.Event) -> None:
        with closing(Connections(self._source.address)) as connections:
            idle_s = 0.0
            while not stop.is_set():
                try:
                    job = self._jobs.get(timeout=0.2)
                except Empty:
                    idle_s += 0.2
                    if idle_s >= _IDLE_S:
                        connections.close()
                else:
                    idle_s = 0.0
                    self._answers.put(job(connections))


def read_hints(connections: Connections, plans: Sequence[Plan]) -> Hints:
    by_server: defaultdict[str, list[tuple[Plan, SourceId]]] = defaultdict(list)
    for plan in plans:
        for source in sources_of(plan):
            by_server[source.server].append((plan, source))
    hints: dict[SourceId, str] = {}
    lacking: dict[SourceId, str] = {}
    for server, sources in by_server.items():
        names = {source: [(m.schema, m.table) for m in plan.members if m.server == server] for plan, source in sources}
        try:
            database = connections.to(server)
            asked = {name for own in names.values() for name in own}
            given = database.change_hints(asked) if isinstance(database, HintsAtChanges) else {}
        except ReconcilerError as error:
            lacking |= dict.fromkeys(names, f"the source's statistics cannot be read: {error}")
            continue
        for plan, source in sources:
            if own := [given[name] for name in names[source] if name in given]:
                hints[source] = " ".join(own)
            else:
                hints[source] = str(plan.source and plan.source.table.estimated_rows)
                lacking[source] = "the source does not say when this table is written to"
    return Hints(hints, lacking)


def summarise(connections: Connections, plan: Plan, server: str) -> SourceSummary:
    """Blocks. Raises DatabaseError."""
    assert plan.source is not None
    side, began, database = plan.source, now_us(), connections.to(server)
    whole = side.table
    tables = [whole.part(part) for part in whole.parts if part.server == server] or [whole]
    seen = [_summarise_table(database, table, side) for table in tables]
    read = [(table.schema, table.name, table.where, table.columns) for table in tables]
    basis = _hash((plan.members, read, side.updated_at, side.timezone))
    return SourceSummary(began, now_us(), basis, _hash(seen), max(max(versions, default=0) for _, versions, _ in seen))


def _try_summarising(connections: Connections, plan: Plan, source: SourceId) -> Summarised:
    began, summary = now_us(), None
    try:
        summary = summarise(connections, plan, source.server)
    except ReconcilerError as error:
        log.warning("%s: the source cannot be checked for changes that had no event: %s", plan.name, error)
    except Exception:  # One table's odd value must stop no other.
        log.exception("%s: the source cannot be checked for changes that had no event", plan.name)
    return Summarised(source, summary, now_us() - began)


def _summarise_table(database: Database, table: Table, side: Side) -> tuple[int, list[Version], int]:
    """Its number of rows, its newest versions, and a hash of its rows where versions cannot be had."""
    rows, column = database.count(table), side.updated_at
    if column is not None and isinstance(database, HintsAtChanges):
        return rows, sorted(versions_in(database.highest(table, column, NEWEST_VERSIONS), column, side.timezone)), 0
    if rows > MAX_ROWS_TO_HASH or not table.columns:
        return rows, [], 0
    return rows, [], _hash_rows(database.scan(table, table.columns), table.columns)


def _hash_rows(batches: Iterable[pa.RecordBatch], columns: Sequence[Column]) -> int:
    """The same in any order of rows."""
    total = 0
    for batch in batches:
        values = (
            array.cast(raw_type(column)).to_pylist() for array, column in zip(batch.columns, columns, strict=True)
        )
        total += sum(map(_hash, zip(*values, strict=True)))
    return total


def _hash(value: object) -> int:
    return int.from_bytes(blake2b(ascii(value).encode(), digest_size=7).digest())
