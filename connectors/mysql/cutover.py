"""What `verify` asks of MySQL and MariaDB: whether tables were written, and where their auto-increments stand."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from reconciler.core.catalogue import Table
from reconciler.core.cutover import KeySequence, Stillness
from reconciler.core.errors import DatabaseError

Rows: TypeAlias = Callable[[str], list[list[Any]]]

MAX_EVENTS: Final = 5_000_000
_EVENTS_AT_ONCE: Final = 20_000
_GRANT: Final = "grant the user REPLICATION CLIENT and REPLICATION SLAVE (BINLOG MONITOR on MariaDB)"
_STATEMENT: Final = re.compile(r"(?:use `(?:[^`]|``)*`; )?(?:\s|/\*.*?\*/)*(\w*)", re.DOTALL)
_HOUSEKEEPING: Final = {"begin", "commit", "rollback", "savepoint", "xa", "analyze", "optimize", "flush", "grant"}
_DEFINITIONS: Final = {"alter", "create", "drop", "rename", "truncate", "revoke"}


class _Position(NamedTuple):
    file: str
    offset: int
    filtered: bool
    """Some databases' writes are not logged."""

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}"


class BinlogWatch:
    """If the binary log has moved, its events tell whether the writes were to these tables."""

    def __init__(self, rows: Rows, tables: Sequence[Table]) -> None:
        self._rows, self._tables = rows, tables
        self._by_name = {f"({table.schema}.{table.name})".casefold(): table for table in tables}
        self._schemas = {table.schema.casefold() for table in tables}
        self._before = self._position()

    def finish(self) -> Stillness:
        before, after = self._before, self._position()
        if before is None or after is None:
            return Stillness(None, f"its binary log is off, or hidden from the user; {_GRANT}")
        return Stillness(*self._judge(before, after), str(before), str(after))

    def _judge(self, before: _Position, after: _Position) -> tuple[bool | None, str]:
        try:
            for number, (kind, info) in enumerate(self._events(before, after)):
                if number > MAX_EVENTS:
                    return (
                        None,
                        f"the server logged over {MAX_EVENTS:,} events during the run, too many to look through",
                    )
                if written := self._written(kind, info or ""):
                    return False, f"the binary log holds a write to {written}"
        except DatabaseError:
            return None, f"the binary log moved, and its events are purged or hidden from the user; {_GRANT}"
        if before.filtered:
            return None, "binlog-do-db or binlog-ignore-db keeps some writes out of the binary log"
        if before == after:
            return True, "the binary log did not move"
        if view := next((table for table in self._tables if table.view), None):
            return None, f"the binary log moved, and {view.name} is a view, whose tables are not known"
        return True, "the binary log holds no write to these tables"

    def _position(self) -> _Position | None:
        # MySQL 8.4 has only the first, and MariaDB and MySQL before 8.2 only the second.
        for statement in ("SHOW BINARY LOG STATUS", "SHOW MASTER STATUS"):
            try:
                for file, offset, only, ignored, *_ in self._rows(statement):
                    logged, skipped = (set(names.casefold().split(",")) for names in (only, ignored))
                    filtered = not self._schemas <= logged if only else bool(self._schemas & skipped)
                    return _Position(file, int(offset), filtered)
            except DatabaseError:
                continue
        return None

    def _events(self, before: _Position, after: _Position) -> Iterator[tuple[str, str | None]]:
        if before == after:
            return
        files = [row[0] for row in self._rows("SHOW BINARY LOGS")]
        if before.file not in files or after.file not in files or before > after:
            raise DatabaseError("the binary log was purged or reset")
        for file in files[files.index(before.file) : files.index(after.file) + 1]:
            start, most = before.offset if file == before.file else 4, _EVENTS_AT_ONCE
            name = file.replace("\\", "\\\\").replace("'", "''")
            while True:
                events = self._rows(f"SHOW BINLOG EVENTS IN '{name}' FROM {start} LIMIT {most}")
                last = start
                for _, offset, kind, _, end, info in events:
                    # An event inside a compressed transaction has no offset of its own, and shows where that ends.
                    last = last if offset == end else int(offset)
                    if file == after.file and last >= after.offset:
                        return
                    yield kind, info
                if len(events) < most:
                    break
                # A page can end inside such a transaction, so the next begins with it again, and is longer if need be.
                start, most = last, 2 * most if last == start else _EVENTS_AT_ONCE

    def _written(self, kind: str, info: str) -> str | None:
        """Every change of rows follows a Table_map event, such as `table_id: 90 (shop.orders)`."""
        info = info.casefold()
        if kind == "Table_map":
            table = self._by_name.get(info[info.find("(") :])
            return f"{table.schema}.{table.name}" if table else None
        statement = _STATEMENT.match(info)
        verb = statement[1] if statement else ""
        if kind not in ("Query", "Query_compressed", "Execute_load_query") or verb in _HOUSEKEEPING:
            return None
        schemas = {schema for schema in self._schemas if _mentions(info, schema)}
        for table in self._tables:
            if table.schema.casefold() in schemas and _mentions(info, table.name.casefold()):
                return f"{table.schema}.{table.name}"
        # A statement that is logged as text does not name the tables that its triggers and functions write.
        return min(schemas) if schemas and verb not in _DEFINITIONS else None


def _mentions(statement: str, name: str) -> bool:
    return name in statement and re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", statement) is not None


def auto_increments(
    rows: Rows, tables: Sequence[Table], quote: Callable[[str], str], text: Callable[[str], str]
) -> list[KeySequence]:
    found = []
    for schema in dict.fromkeys(table.schema for table in tables):
        by_name = {table.name: table for table in tables if table.schema == schema}
        where = f"WHERE table_schema = {text(schema)}"
        following = {
            row[0]: row[1] for row in rows(f"SELECT table_name, auto_increment FROM information_schema.tables {where}")
        }
        for name, column in rows(
            f"SELECT table_name, column_name FROM information_schema.columns {where} AND extra LIKE '%auto_increment%'"
        ):
            if name in by_name and following.get(name):
                ((highest,),) = rows(f"SELECT FLOOR(MAX({quote(column)})) FROM {quote(schema)}.{quote(name)}")
                last = None if highest is None else int(highest)
                found.append(KeySequence("AUTO_INCREMENT", by_name[name], column, int(following[name]), last))
    return found
