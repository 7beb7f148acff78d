"""Prints DuckDB's SQL for another database: with sqlglot, and with the spellings that its connector gives."""

from typing import Final

import sqlglot
from sqlglot import exp
from sqlglot.generator import Generator

from reconciler.compare.moments import DAY_US
from reconciler.compare.terms import Term
from reconciler.compare.values import Domain, Match, match
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import ConfigError
from reconciler.core.spellings import Spellings

AS_MOMENTS: Final = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TEXT})

_IN_DUCKDB: Final = {
    "text": "CAST({0} AS TEXT)",
    "hexadecimal": "lower(hex({0}))",
    "flag": "CAST({0} AS INTEGER)",
    "exact": "{0}",
    "structured": "CAST({0} AS TEXT)",
    "parsed": "{0}",
    "wall_clock": "CAST({0} AS TIMESTAMP)",
    "utc": "({0} AT TIME ZONE 'UTC')",
    "micros": "epoch_us({0})",
    "time_micros": "epoch_us({0})",
    "first_value": "first_value({0})",
    "last_value": "last_value({0})",
}
"""What sqlglot translates where a connector gives no spelling."""

_NUMBERS: Final = frozenset({Kind.INT, Kind.DECIMAL, Kind.FLOAT, Kind.BOOL})
_CONVERTIBLE: Final = {
    Domain.TEXT: {Kind.TEXT},
    Domain.INTEGER: _NUMBERS,
    Domain.DECIMAL: _NUMBERS,
    Domain.FLOAT: _NUMBERS,
    Domain.BINARY: {Kind.BINARY},
    Domain.UUID: {Kind.UUID, Kind.TEXT, Kind.BINARY},
    Domain.INSTANT: AS_MOMENTS,
    Domain.TIME: {Kind.TIME},
    Domain.JSON: {Kind.JSON, Kind.ARRAY, Kind.TEXT},
}
"""The kinds that SQL can bring into each domain. The engine converts the others in Python."""


def is_printable(pair: Match) -> bool:
    return {pair.old.column.kind, pair.new.column.kind} <= _CONVERTIBLE.get(pair.domain, set())


def as_texts(pair: Match) -> Match:
    """For a pair that is not printable: the rule for two texts."""
    old, new = (Column(t.column.name, Kind.TEXT, padded=t.column.padded) for t in (pair.old, pair.new))
    return match(old, new)


def quote(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def literal(text: str) -> str:
    return exp.Literal.string(text).sql("duckdb")


class Printer:
    """All methods but `printed` take and return DuckDB's SQL, in which a call `spelt_N(…)` stands for a spelling."""

    def __init__(self, dialect: str, spellings: Spellings) -> None:
        self.dialect, self.spellings = dialect, spellings
        self._templates: dict[str, str] = {}

    def printed(self, sql: str) -> str:
        tree = sqlglot.parse_one(sql, read="duckdb")
        # The innermost come first, as a spelling is filled with the printed text of its arguments.
        for call in reversed(list(tree.find_all(exp.Anonymous, bfs=False))):
            if template := self._templates.get(call.name):
                text = template.format(*(argument.sql(self.dialect) for argument in call.expressions))
                # Indenting a line would change a name or a string that spans lines.
                spelt = exp.Var(this=text.replace("\n", Generator.SENTINEL_LINE_BREAK))
                (call.parent if isinstance(call.parent, exp.Table) else call).replace(spelt)
        return tree.sql(self.dialect, pretty=True, max_text_width=110)

    def spell(self, name: str, value: str) -> str:
        """`name` is a field of Spellings."""
        template = getattr(self.spellings, name)
        return self._call(template, value) if template else _IN_DUCKDB[name].format(value)

    def verbatim(self, sql: str) -> str:
        """A table or a condition that is already in the database's own SQL."""
        return self._call(sql.replace("{", "{{").replace("}", "}}"))

    def relation(self, table: Table) -> str:
        """In the database's own SQL, with its filter."""

        def quoted(name: str) -> str:
            return exp.to_identifier(name, quoted=True).sql(self.dialect)

        stored = self.spellings.relation.format(schema=quoted(table.schema), table=quoted(table.name))
        stored = f"ONLY {stored}" if table.only else stored
        names = ", ".join(quoted(column.name) for column in table.columns)
        # The filter may end in a comment.
        return f"(SELECT {names} FROM {stored} WHERE ({table.where}\n))" if table.where else stored

    def in_domain(self, pair: Match, term: Term, timezone: str | None) -> str:
        """One of a pair's columns, in a type that it shares with the other."""
        column = term.column
        value = self._column(column)
        if not is_printable(pair):
            return as_texts(pair).old.on(self._text(column))
        match pair.domain:
            case Domain.TEXT:
                return term.on(self._text(column))
            case Domain.UUID:
                return f"replace(lower({self._text(column)}), '-', '')"
            case Domain.JSON:
                return self.spell("parsed" if column.kind is Kind.TEXT else "structured", value)
            case Domain.INSTANT:
                # A date has no zone, so it is compared with the other side's wall clock.
                dated = Kind.DATE in (pair.old.column.kind, pair.new.column.kind)
                return self.moment(column, None if dated else timezone)
            case Domain.INTEGER | Domain.DECIMAL | Domain.FLOAT:
                return self._number(column, pair)
        return value

    def normalised(self, pair: Match, value: str) -> str:
        """From what `in_domain` gives to what `Match.equal` takes. Times stay legible until here."""
        if pair.domain in (Domain.INSTANT, Domain.TIME) and is_printable(pair):
            return self.spell("micros" if pair.domain is Domain.INSTANT else "time_micros", value)
        return value

    def raw(self, column: Column) -> str:
        """As `terms.raw_type` describes it."""
        match column.kind:
            case Kind.TIMESTAMP:
                return self.spell("micros", self.moment(column, None))
            case Kind.DATE:
                return f"({self.spell('micros', self.moment(column, None))} / {DAY_US})"
            case Kind.TIME:
                return self.spell("time_micros", self._column(column))
            case Kind.BOOL | Kind.INT | Kind.FLOAT | Kind.BINARY:
                return self._column(column)
        return self._text(column)

    def moment(self, column: Column, timezone: str | None) -> str:
        """The wall clock in UTC."""
        if column.zoned:
            return self.spell("utc", self._column(column))
        value = self.spell("wall_clock", self._column(column))
        if timezone in (None, "UTC") or column.kind is Kind.DATE:
            return value
        if not self.spellings.from_zone:
            raise ConfigError(f"--sql cannot apply a timezone setting on {self.dialect}; leave out --sql")
        return self._call(self.spellings.from_zone, value, literal(str(timezone)))

    def _column(self, column: Column) -> str:
        template = self.spellings.by_type.get(column.declared)
        return self._call(template, quote(column.name)) if template else quote(column.name)

    def _text(self, column: Column) -> str:
        value = self._column(column)
        return self.spell("text", self.spell("hexadecimal", value) if column.kind is Kind.BINARY else value)

    def _number(self, column: Column, pair: Match) -> str:
        old, new, value = pair.old.column, pair.new.column, self._column(column)
        if old.declared == new.declared:
            return value
        if column.kind is Kind.BOOL:
            value = self.spell("flag", value)
        return f"CAST({value} AS DOUBLE)" if Kind.FLOAT in (old.kind, new.kind) else self.spell("exact", value)

    def _call(self, template: str, *arguments: str) -> str:
        name = f"spelt_{len(self._templates)}"
        self._templates[name] = template
        return f"{name}({', '.join(arguments)})"
