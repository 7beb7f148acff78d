"""`--sql`: the comparison as one query that runs where the data lies. Its rules are those of `compare/`.

The two sides are stacked and then paired by a window function. A join would do for most tables, but MySQL has no full
join, PostgreSQL cannot hash one that matches NULL keys, and conflicting rows would multiply.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from reconciler.compare import rules
from reconciler.compare.values import Domain, match
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError
from reconciler.core.plan import Side
from reconciler.core.spellings import Spellings
from reconciler.diff.differences import matches_of
from reconciler.diff.printing import AS_MOMENTS, Printer, as_texts, is_printable, literal, quote
from reconciler.diff.selection import Selection
from reconciler.diff.wording import printable
from reconciler.plugins import open_database, spellings_of

_OWN_NAMES = (
    "diff_state",
    "diff_side",
    "diff_columns",
    "in_window",
    "key_in_window",
    "old_count",
    "new_count",
    "recency",
    "side_table",
)
_MAX_NAME_BYTES = 50
"""PostgreSQL cuts names at 63."""


def comparison_query(selection: Selection) -> str:
    old, new = selection.old_address, selection.new_address
    here, there = _place(old), _place(new)
    if not (here.dialect and here.spellings):
        raise ConfigError(f"--sql cannot write a query for {old.scheme}; leave out --sql")
    if here != (there._replace(database=here.database) if here.spellings.spans_databases else there):
        raise ConfigError(f"--sql needs both sides in one database, but they are in {old} and {new}; leave out --sql")
    if here != there and (selection.old.table.query or selection.new.table.query):
        raise ConfigError(
            f"--sql runs in one database, where a query may name other tables than in {old} or {new}; "
            "give both sides one URL, and write each table as database.table"
        )
    if selection.old.table.parts or selection.new.table.parts:
        raise ConfigError("--sql compares two tables, and these are merged from several; give a query with UNION ALL")
    return _Query(selection, Printer(here.dialect, here.spellings)).text()


class _Place(NamedTuple):
    dialect: str | None
    spellings: Spellings | None
    server: str
    database: str


def _place(address: Address) -> _Place:
    """The login and the options do not change where a table lies."""
    url = urlsplit(address.url)
    with closing(open_database(address)) as database:
        server = url.netloc.rpartition("@")[2].lower()
        return _Place(database.dialect, spellings_of(database), server, url.path.rstrip("/"))


class _Query:
    """Writes the query in DuckDB's SQL, and has the printer translate it."""

    def __init__(self, selection: Selection, printer: Printer) -> None:
        self._selection, self._printer = selection, printer
        old, new = selection.old, selection.new
        self._matches = matches_of(selection)
        self._taken = {column.name.casefold() for side in (old, new) for column in side.table.columns}
        self._own = {name: self._fresh(name) for name in _OWN_NAMES}
        self._keys = [quote(column.name) for column in old.key]
        self._values = [quote(column.name) for column in old.compared]
        self._twins = [[quote(self._fresh(f"{s}_{c.name}")) for s in ("old", "new")] for c in old.compared]

    def text(self) -> str:
        sides = {"old": self._selection.old, "new": self._selection.new}
        steps = [step for name, side in sides.items() for step in self._side(name, side)]
        steps += [("both_sides", self._stacked()), ("paired", self._paired()), ("judged", self._judged())]
        query = self._printer.printed(f"WITH {', '.join(f'{name} AS ({sql})' for name, sql in steps)} {self._result()}")
        # Users' queries are in the database's own SQL, and go in as they were written.
        given = "".join(f"{n}_query AS (\n{side.table.query}\n), " for n, side in sides.items() if side.table.query)
        lines = [*self._header(), f"WITH {given}{query.removeprefix('WITH ')}", self._printer.spellings.ending]
        return "\n".join(filter(None, lines))

    def _header(self) -> Iterator[str]:
        yield "-- The rows in which old and new differ, each old row above its new twin."
        yield "-- A key is missing (only in old), extra (only in new), changed, or duplicate (conflicting rows)."
        if (caveat := self._printer.spellings.json_caveat) and any(m.domain is Domain.JSON for m in self._matches):
            yield f"-- {caveat}"
        if texts := [pair.old.column.name for pair in self._matches if not is_printable(pair)]:
            yield f"-- Compared as text, which is stricter than the report: {printable(', '.join(texts))}"
        for side, names in (("old", self._selection.only_in_old), ("new", self._selection.only_in_new)):
            if names:
                yield f"-- Only in {side}, and not compared: {printable(', '.join(names))}"

    def _side(self, name: str, side: Side) -> Iterator[tuple[str, str]]:
        own, printer, selection = self._own, self._printer, self._selection
        # In BigQuery, a column that is named like its table would mean the whole row, but for the alias.
        source = f"{name}_query"
        if not side.table.query:
            source = printer.verbatim(f"{printer.relation(side.table)} AS {own['side_table']}")
        # A key is compared as it is written, whatever the zone.
        keys = map(match, selection.old.key, selection.new.key)
        forms = [printer.in_domain(pair, getattr(pair, name), None) for pair in keys]
        forms += [printer.in_domain(pair, getattr(pair, name), side.timezone) for pair in self._matches]
        conditions = []
        if side.latest_by:
            read = ", ".join(dict.fromkeys(quote(column.name) for column in side.columns))
            order = f"{quote(side.latest_by.name)} DESC NULLS LAST"
            rank = f"rank() OVER (PARTITION BY {', '.join(forms[: len(side.key)])} ORDER BY {order})"
            yield f"{name}_ranked", f"SELECT {read}, {rank} AS {own['recency']} FROM {source}"
            source = f"{name}_ranked"
            conditions.append(f"{own['recency']} = 1")
        if marker := side.deleted_when:
            conditions.append(f"NOT coalesce({rules.is_deleted(marker).on(printer.raw(marker))}, false)")
        names = self._keys + self._values
        fields = ", ".join(form if form == n else f"{form} AS {n}" for form, n in zip(forms, names, strict=True))
        rows = f"FROM {source} {_where(conditions)}"
        if selection.has_window:
            inside = f"max(CASE WHEN {self._in_window(side)} THEN 1 ELSE 0 END) AS {own['in_window']}"
            positions = ", ".join(str(position + 1) for position in range(len(forms)))
            yield f"{name}_rows", f"SELECT {fields}, {inside} {rows} GROUP BY {positions}"
        else:
            yield f"{name}_rows", f"SELECT DISTINCT {fields} {rows}"

    def _in_window(self, side: Side) -> str:
        assert side.scope
        if side.scope.kind not in AS_MOMENTS:
            raise ConfigError(f"--sql needs a window column of dates or times; convert {side.scope.name} in a query")
        micros = self._printer.spell("micros", self._printer.moment(side.scope, side.timezone))
        return rules.in_window(micros, self._selection.since_us, self._selection.until_us)

    def _stacked(self) -> str:
        side = self._own["diff_side"]
        return " UNION ALL ".join(f"SELECT '{n}' AS {side}, {n}_rows.* FROM {n}_rows" for n in ("old", "new"))

    def _paired(self) -> str:
        own, printer = self._own, self._printer
        fields = ["both_sides.*"]
        for name in ("old", "new"):
            count = f"sum(CASE WHEN {own['diff_side']} = '{name}' THEN 1 ELSE 0 END)"
            fields.append(f"{count} OVER same_key AS {own[name + '_count']}")
        if self._selection.has_window:
            fields.append(f"max({own['in_window']}) OVER same_key AS {own['key_in_window']}")
        for pair, value, twins in zip(self._matches, self._values, self._twins, strict=True):
            for function, twin in zip(("first_value", "last_value"), twins, strict=True):
                fields.append(f"{printer.spell(function, printer.normalised(pair, value))} OVER same_key AS {twin}")
        return f"""SELECT {", ".join(fields)} FROM both_sides WINDOW same_key AS (
            PARTITION BY {", ".join(self._keys)} ORDER BY {own["diff_side"]} DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"""

    def _judged(self) -> str:
        own = self._own
        names = ["''"]
        for pair, (old, new) in zip(self._matches, self._twins, strict=True):
            equal = (pair if is_printable(pair) else as_texts(pair)).equal(old, new, old, new)
            names.append(f"CASE WHEN {equal} THEN '' ELSE {literal(printable(pair.old.column.name) + ' ')} END")
        one_each = f"{own['old_count']} = 1 AND {own['new_count']} = 1"
        changed = f"CASE WHEN {one_each} THEN rtrim({' || '.join(names)}) ELSE '' END AS {own['diff_columns']}"
        wanted = [f"{own['key_in_window']} = 1"] if self._selection.has_window else []
        wanted += [f"{own['old_count']} > 0"] if self._selection.deletes_ignored else []
        return f"SELECT paired.*, {changed} FROM paired {_where(wanted)}"

    def _result(self) -> str:
        own = self._own
        state = rules.key_state(own["old_count"], own["new_count"], f"{own['diff_columns']} <> ''")
        fields = [f"{state} AS {own['diff_state']}", own["diff_side"], own["diff_columns"], *self._keys, *self._values]
        order = f"{', '.join(self._keys)}, {own['diff_side']} DESC"
        return f"SELECT {', '.join(fields)} FROM judged WHERE {state} <> '' ORDER BY {order}"

    def _fresh(self, name: str) -> str:
        """A name that no column of the user's has."""
        name = fresh = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        number = 1
        while fresh.casefold() in self._taken:
            number += 1
            fresh = f"{name}_{number}"
        self._taken.add(fresh.casefold())
        return fresh


def _where(conditions: list[str]) -> str:
    return f"WHERE {' AND '.join(conditions)}" if conditions else ""
