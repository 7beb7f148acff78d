"""Whether a pipeline's sources stood still while they were compared."""

from collections import defaultdict
from collections.abc import Iterable

from reconciler.compare.union import Connections
from reconciler.core.catalogue import Column, Table
from reconciler.core.cutover import WatchesWrites, WriteWatch
from reconciler.core.errors import DatabaseError
from reconciler.core.plan import Plan
from reconciler.diff.redaction import Redaction
from reconciler.verify.model import Position


class SourceWatch:
    """Starts to watch each server when it is made."""

    def __init__(self, pipeline: str, plans: Iterable[Plan], source: Connections, redaction: Redaction) -> None:
        self._redaction = redaction
        by_server: defaultdict[str, list[Table]] = defaultdict(list)
        for table in (plan.source.table for plan in plans if plan.source and not plan.error):
            for part in table.parts:
                by_server[part.server].append(table.part(part))
            if not table.parts:
                by_server[""].append(table)
        self._watches = {
            f"{pipeline}/{server}" if server else pipeline: self._start(source, server, tables)
            for server, tables in by_server.items()
        }

    def finish(self) -> dict[str, Position]:
        return {name: self._finish(watch) for name, watch in self._watches.items()}

    def _start(self, source: Connections, server: str, tables: list[Table]) -> WriteWatch | Position:
        database = source.to(server)
        if not isinstance(database, WatchesWrites):
            return _unknown("this kind of database cannot tell whether it was written")
        try:
            with self._redaction.errors("its log"):
                return database.watch_writes(tables)
        except DatabaseError as error:
            return _unknown(str(error))

    def _finish(self, watch: WriteWatch | Position) -> Position:
        if isinstance(watch, Position):
            return watch
        try:
            with self._redaction.errors("its log"):
                found = watch.finish()
        except DatabaseError as error:
            return _unknown(str(error))
        return Position(found.before, found.after, found.still, found.evidence)


def _unknown(why: str) -> Position:
    return Position(None, None, None, why)


def redefined(before: Iterable[Plan], after: Iterable[Plan]) -> list[str]:
    """The tables that were made, dropped or altered in the source. Not every log shows that."""

    def definitions(plans: Iterable[Plan]) -> set[tuple[str, tuple[Column, ...]]]:
        tables = ((plan.name, plan.source.table) for plan in plans if plan.source)
        # A sample of documents differs from the last one by chance.
        return {(name, () if table.schemaless else table.columns) for name, table in tables}

    return sorted({name for name, _ in definitions(before) ^ definitions(after)})
