"""What `verify` asks of PostgreSQL: whether tables were written, and where their sequences stand."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, TypeAlias

from reconciler.core.catalogue import Kind, Table
from reconciler.core.cutover import KeySequence, Stillness

Rows: TypeAlias = Callable[[str], Sequence[Sequence[Any]]]

_TABLES_PER_STATEMENT: Final = 50
_NOW: Final = """
SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END,
       txid_current_snapshot(), pg_is_in_recovery()
"""
# Views and foreign tables have no xmin of their own, and a grant on some columns does not cover it.
_WITH_XMIN: Final = """
SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'm') AND has_table_privilege(c.oid, 'SELECT')
"""
# An identity column owns its sequence, and any other column names it in its default.
_SEQUENCES: Final = """
WITH used (sequence, relation, number) AS (
    SELECT objid, refobjid, refobjsubid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')
  UNION
    SELECT refobjid, adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
    WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
      AND pg_get_expr(adbin, adrelid) ~ '^[(]?nextval[(][^()]*[)]([)]::[a-z]+)?$'
)
SELECT nspname, relname, attname, sequence::regclass::text, seqincrement, has_sequence_privilege(seqrelid, 'SELECT'),
       format('%I', attname), relation::regclass::text
FROM used JOIN pg_sequence ON seqrelid = sequence AND NOT seqcycle
JOIN pg_attribute ON attrelid = relation AND attnum = number
JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 1, 2, 3
"""


class RowVersionWatch:
    """The WAL moves with every database and with housekeeping, and the statistics lag by seconds. So this reads rows.

    Each insert and update gives a row a new, higher `xmin`, and each delete lowers the count. VACUUM keeps both.
    """

    def __init__(self, rows: Rows, tables: Sequence[Table], stored: Callable[[Table], str]) -> None:
        self._rows, self._stored = rows, stored
        ((self._position, self._snapshot, self._replica),) = rows(_NOW)
        versioned = {(schema, name) for schema, name in rows(_WITH_XMIN)}
        self._tables = [table for table in tables if (table.schema, table.name) in versioned]
        self._others = [table.name for table in tables if (table.schema, table.name) not in versioned]
        self._sums = list(self._sums_now())

    def finish(self) -> Stillness:
        ((position, snapshot, _),) = self._rows(_NOW)
        return Stillness(*self._judge(snapshot), self._position, position)

    def _judge(self, snapshot: str) -> tuple[bool | None, str]:
        evidence = "no transaction ended on the server"
        if snapshot != self._snapshot:
            sums = zip(self._tables, self._sums, self._sums_now(), strict=True)
            if written := next((table for table, before, after in sums if before != after), None):
                return False, f"{written.schema}.{written.name} was written"
            evidence = "every table holds the same row versions as before"
        if self._replica == "t":
            return None, "it is a replica, which may not have the latest writes; name the primary"
        if self._others:
            return (
                None,
                f"{self._others[0]} is a view or a foreign table, or the user may read only some of its columns",
            )
        return True, evidence

    def _sums_now(self) -> Iterator[Sequence[Any]]:
        """A large table has a statement, and so a time limit, to itself."""
        batch: list[str] = []
        for place, table in enumerate(self._tables, 1):
            where = f" WHERE ({table.where}\n)" if table.where else ""
            batch.append(f"SELECT {place}, count(*), sum(xmin::text::int8) FROM {self._stored(table)}{where}")
            if len(batch) == _TABLES_PER_STATEMENT or place == len(self._tables) or (table.estimated_rows or 0) > 10**6:
                yield from self._rows(" UNION ALL ".join(batch) + " ORDER BY 1")
                batch = []


def sequences_of(rows: Rows, tables: Sequence[Table]) -> list[KeySequence]:
    by_name = {(table.schema, table.name): table for table in tables}
    found = []
    for schema, name, column, sequence, step, readable, quoted, relation in rows(_SEQUENCES):
        table = by_name.get((schema, name))
        if not table or not any(one.name == column and one.kind in (Kind.INT, Kind.DECIMAL) for one in table.columns):
            continue
        # `pg_sequences` hides the value of a sequence that was restarted and not yet used.
        following = (
            f"SELECT last_value::numeric + {step} * is_called::int FROM {sequence}" if readable == "t" else "NULL"
        )
        furthest = f"SELECT trunc({'max' if int(step) > 0 else 'min'}({quoted})::numeric) FROM {relation}"
        (numbers,) = rows(f"SELECT ({following}), ({furthest})")
        next_value, last = (None if number is None else int(number) for number in numbers)
        found.append(KeySequence(sequence, table, column, next_value, last, int(step) > 0))
    return found
