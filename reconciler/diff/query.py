"""`--sql`: the comparison as one query that runs where the data lies.

The two sides are stacked and then paired by a window function. A join would do for most tables, but MySQL has no full
join, PostgreSQL cannot hash one that matches NULL keys, and conflicting rows would multiply.
"""

import textwrap
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from reconciler.core import versions
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind
from reconciler.core.errors import ConfigError
from reconciler.core.plan import Side
from reconciler.diff.dialects import AS_MOMENTS, DIALECTS, Dialect, Operand
from reconciler.diff.differences import matches_of
from reconciler.diff.selection import Selection
from reconciler.diff.wording import printable
from reconciler.plugins import open_database

_OWN_NAMES = (
    "diff_state",
    "diff_side",
    "diff_columns",
    "in_window",
    "key_in_window",
    "old_count",
    "new_count",
    "recency",
)
_MAX_NAME_BYTES = 50
"""PostgreSQL cuts names at 63."""


def comparison_query(selection: Selection) -> str:
    old, new = selection.old_address, selection.new_address
    here, there = _place(old), _place(new)
    if here.dialect not in DIALECTS:
        raise ConfigError(f"--sql cannot write a query for {old.scheme}; it knows {', '.join(sorted(DIALECTS))}")
    dialect = DIALECTS[here.dialect]
    if here != (there._replace(database=here.database) if dialect.spans_databases else there):
        raise ConfigError(f"--sql needs both sides in one database, but they are in {old} and {new}; leave out --sql")
    if here != there and (selection.old.table.query or selection.new.table.query):
        raise ConfigError(
            f"--sql runs in one database, where a query may name other tables than in {old} or {new}; "
            "give both sides one URL, and write each table as database.table"
        )
    return _Query(selection, dialect).text()


class _Place(NamedTuple):
    dialect: str | None
    server: str
    database: str


def _place(address: Address) -> _Place:
    """The login and the options do not change where a table lies."""
    url = urlsplit(address.url)
    with closing(open_database(address)) as database:
        return _Place(database.dialect, url.netloc.rpartition("@")[2].lower(), url.path.rstrip("/"))


class _Query:
    def __init__(self, selection: Selection, dialect: Dialect) -> None:
        self._selection, self._dialect = selection, dialect
        old, new = selection.old, selection.new
        if (old.timezone or new.timezone) and not dialect.from_zone:
            raise ConfigError(f"--sql cannot apply a timezone setting on {dialect.name}; leave out --sql")
        self._matches = matches_of(selection)
        self._taken = {column.name.casefold() for side in (old, new) for column in side.table.columns}
        self._own = {name: self._fresh(name) for name in _OWN_NAMES}
        self._keys = [dialect.quote(column.name) for column in old.key]
        self._values = [dialect.quote(column.name) for column in old.compared]
        self._twins = [[dialect.quote(self._fresh(f"{s}_{c.name}")) for s in ("old", "new")] for c in old.compared]

    def text(self) -> str:
        steps = [
            *self._side("old", self._selection.old, self._selection.new),
            *self._side("new", self._selection.new, self._selection.old),
            ("both_sides", self._stacked()),
            ("paired", self._paired()),
            ("judged", self._judged()),
        ]
        # Users' queries are not indented, as that would change a string that spans lines.
        blocks = (f"{n} AS (\n{b if n.endswith('_query') else textwrap.indent(b, '  ')}\n)" for n, b in steps)
        return "\n".join([*self._header(), "WITH " + ",\n".join(blocks), self._result()])

    def _header(self) -> Iterator[str]:
        yield "-- The rows in which old and new differ, each old row above its new twin."
        yield "-- A key is missing (only in old), extra (only in new), changed, or duplicate (conflicting rows)."
        if self._dialect.caveat and any(c.kind is Kind.JSON for c in self._selection.old.compared):
            yield f"-- {self._dialect.caveat}"
        for side, names in (("old", self._selection.only_in_old), ("new", self._selection.only_in_new)):
            if names:
                yield f"-- Only in {side}, and not compared: {printable(', '.join(names))}"

    def _side(self, name: str, side: Side, other: Side) -> Iterator[tuple[str, str]]:
        quote, own = self._dialect.quote, self._own
        source = f"{quote(side.table.schema)}.{quote(side.table.name)}"
        if side.table.query:
            source = f"{name}_query"
            yield source, side.table.query
        # A key is compared as it is written, whatever the zone.
        pairs = [(Operand(a), Operand(b)) for a, b in zip(side.key, other.key, strict=True)]
        pairs += [
            (Operand(a, side.timezone), Operand(b, other.timezone))
            for a, b in zip(side.compared, other.compared, strict=True)
        ]
        forms = [self._dialect.comparable(*pair) for pair in pairs]
        conditions = []
        if side.latest_by:
            latest = quote(side.latest_by.name)
            order = f"PARTITION BY {', '.join(forms[: len(side.key)])} ORDER BY {latest} IS NULL, {latest} DESC"
            fields = [quote(c.name) for c in dict.fromkeys(side.columns)] + [
                f"RANK() OVER ({order}) AS {own['recency']}"
            ]
            yield f"{name}_ranked", _select(list(dict.fromkeys(fields)), source)
            source = f"{name}_ranked"
            conditions.append(f"{own['recency']} = 1")
        if side.deleted_when:
            conditions.append(self._is_unset(side.deleted_when))
        fields = [f if f == n else f"{f} AS {n}" for f, n in zip(forms, self._keys + self._values, strict=True)]
        where = _where(conditions)
        if not self._selection.has_window:
            yield f"{name}_rows", _select(fields, source, "SELECT DISTINCT") + where
            return
        fields.append(f"MAX(CASE WHEN {self._in_window(side)} THEN 1 ELSE 0 END) AS {own['in_window']}")
        positions = ", ".join(str(position + 1) for position in range(len(forms)))
        yield f"{name}_rows", f"{_select(fields, source)}{where}\nGROUP BY {positions}"

    def _is_unset(self, column: Column) -> str:
        if column.kind in (Kind.TIMESTAMP, Kind.DATE):
            # A column that cannot be NULL holds the epoch or a zero date instead.
            return f"COALESCE({self._dialect.as_moment(Operand(column))} <= {self._moment(0)}, TRUE)"
        return (
            f"COALESCE(LOWER({self._dialect.text.format(self._dialect.quote(column.name))}), '') IN ('', '0', 'false')"
        )

    def _moment(self, micros: int) -> str:
        return self._dialect.moment.format(versions.iso(micros)[:-1].replace("T", " "))

    def _in_window(self, side: Side) -> str:
        assert side.scope
        if side.scope.kind not in AS_MOMENTS:
            raise ConfigError(f"--sql needs a window column of dates or times; convert {side.scope.name} in a query")
        value = self._dialect.as_moment(Operand(side.scope, side.timezone))
        bounds = ((">=", self._selection.since_us), ("<", self._selection.until_us))
        return " AND ".join(f"{value} {operator} {self._moment(at)}" for operator, at in bounds if at is not None)

    def _stacked(self) -> str:
        side = self._own["diff_side"]
        return "\nUNION ALL\n".join(f"SELECT '{n}' AS {side}, {n}_rows.* FROM {n}_rows" for n in ("old", "new"))

    def _paired(self) -> str:
        own, dialect = self._own, self._dialect
        fields = ["both_sides.*"]
        for name in ("old", "new"):
            count = f"SUM(CASE WHEN {own['diff_side']} = '{name}' THEN 1 ELSE 0 END)"
            fields.append(f"{count} OVER same_key AS {own[name + '_count']}")
        if self._selection.has_window:
            fields.append(f"MAX({own['in_window']}) OVER same_key AS {own['key_in_window']}")
        for index, (value, (old, new)) in enumerate(zip(self._values, self._twins, strict=True)):
            if self._unit_us(index) > 1:
                is_time = self._selection.old.compared[index].kind is Kind.TIME
                value = (dialect.time_micros if is_time else dialect.micros).format(value)
            fields.append(f"{dialect.first.format(value)} OVER same_key AS {old}")
            fields.append(f"{dialect.last.format(value)} OVER same_key AS {new}")
        return (
            f"{_select(fields, 'both_sides')}\nWINDOW same_key AS (\n"
            f"  PARTITION BY {', '.join(self._keys)} ORDER BY {own['diff_side']} DESC\n"
            "  ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING\n)"
        )

    def _judged(self) -> str:
        own = self._own
        tests = ["''"]
        for index, column in enumerate(self._selection.old.compared):
            name = self._dialect.literal(printable(column.name) + " ")
            tests.append(f"CASE WHEN {self._differs(index)} THEN {name} ELSE '' END")
        joined = " ||\n    ".join(tests) if self._dialect.name != "mysql" else "CONCAT(" + ",\n    ".join(tests) + ")"
        one_each = f"{own['old_count']} = 1 AND {own['new_count']} = 1"
        changed = f"CASE WHEN {one_each} THEN RTRIM({joined}\n  ) ELSE '' END AS {own['diff_columns']}"
        wanted = [f"{own['key_in_window']} = 1"] if self._selection.has_window else []
        wanted += [f"{own['old_count']} > 0"] if self._selection.deletes_ignored else []
        return _select(["paired.*", changed], "paired") + _where(wanted)

    def _differs(self, index: int) -> str:
        old, new = self._twins[index]
        differs = self._dialect.distinct.format(old, new)
        if (unit := self._unit_us(index)) == 1:
            return differs
        later = f"{'MAX' if self._dialect.name == 'sqlite' else 'GREATEST'}({old}, {new})"
        modulo = self._dialect.modulo.format
        past_unit = modulo(f"{modulo(later, unit)} + {unit}", unit)
        return (
            f"{differs}\n      -- Microseconds. A cut or a rounding to {unit:,} of them is no difference.\n"
            f"      AND NOT COALESCE(ABS({old} - {new}) < {unit}\n"
            f"        AND ABS({old} - {new}) <= COALESCE(NULLIF({past_unit}, 0), {unit // 2}), FALSE)\n     "
        )

    def _unit_us(self, index: int) -> int:
        pair = self._matches[index]
        kinds = {pair.old.column.kind, pair.new.column.kind}
        return pair.unit_us if kinds == {Kind.TIME} or (Kind.TIMESTAMP in kinds and kinds <= AS_MOMENTS) else 1

    def _result(self) -> str:
        own = self._own
        old, new, columns = own["old_count"], own["new_count"], own["diff_columns"]
        state = (
            f"CASE\n    WHEN {old} > 1 OR {new} > 1 THEN 'duplicate'\n    WHEN {new} = 0 THEN 'missing'\n"
            f"    WHEN {old} = 0 THEN 'extra'\n    ELSE 'changed'\n  END AS {own['diff_state']}"
        )
        return (
            f"{_select([state, own['diff_side'], columns, *self._keys, *self._values], 'judged')}\n"
            f"WHERE {old} <> 1 OR {new} <> 1 OR {columns} <> ''\n"
            f"ORDER BY {', '.join(self._keys)}, {own['diff_side']} DESC{self._dialect.ending}"
        )

    def _fresh(self, name: str) -> str:
        """A name that no column of the user's has."""
        name = fresh = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        number = 1
        while fresh.casefold() in self._taken:
            number += 1
            fresh = f"{name}_{number}"
        self._taken.add(fresh.casefold())
        return fresh


def _select(fields: list[str], source: str, verb: str = "SELECT") -> str:
    return f"{verb}\n  " + ",\n  ".join(fields) + f"\nFROM {source}"


def _where(conditions: list[str]) -> str:
    return "\nWHERE " + "\n  AND ".join(conditions) if conditions else ""
