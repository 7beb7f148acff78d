"""What `diff --sql` must know of a database's SQL, beyond what sqlglot knows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable


@dataclass(frozen=True, kw_only=True)
class Spellings:
    """How a database reads a value in the form in which it is compared. Spellings never say when values are equal.

    Each template is in the database's own SQL, with `{0}` for the value. One that is None is translated by sqlglot
    from the DuckDB SQL in its comment.
    """

    text: str | None = None
    """`CAST({0} AS TEXT)`, in a collation that compares byte by byte."""
    hexadecimal: str | None = None
    """`lower(hex({0}))`, of a binary value."""
    flag: str | None = None
    """`CAST({0} AS INTEGER)`, of a boolean."""
    exact: str | None = None
    """`{0}`: an integer or a decimal, in a type that it can share with any other without loss."""
    structured: str | None = None
    """`CAST({0} AS TEXT)`, of JSON or an array, in a form that ignores spacing and the order of keys."""
    parsed: str | None = None
    """`{0}`: the same form, of text that holds JSON."""
    wall_clock: str | None = None
    """`CAST({0} AS TIMESTAMP)`, of a date, of text or of a timestamp that has no zone. It keeps microseconds."""
    utc: str | None = None
    """`({0} AT TIME ZONE 'UTC')`: the wall clock in UTC of a zoned timestamp."""
    from_zone: str | None = None
    """The wall clock in UTC of a wall clock in the zone that `{1}` names. If None, `--sql` refuses a zone."""
    micros: str | None = None
    """`epoch_us({0})`, of a wall clock."""
    time_micros: str | None = None
    """`epoch_us({0})`, of a time of day: microseconds after midnight."""
    first_value: str | None = None
    """`first_value({0})`, the window function. It must not skip NULL."""
    last_value: str | None = None
    """`last_value({0})`, likewise."""
    by_type: Mapping[str, str] = field(default_factory=dict)
    """Templates that are applied first, by `Column.declared`, to types that cannot be cast or compared as they are."""
    relation: str = "{schema}.{table}"
    """A table in a FROM clause, given its quoted names."""
    ending: str = ""
    """Follows the query, such as settings."""
    json_caveat: str = ""
    """A sentence that says where JSON is compared more strictly than by the report."""
    spans_databases: bool = False
    """A query can read every database of its server, or every dataset of its project."""


@runtime_checkable
class Spelt(Protocol):
    """A database for which `diff --sql` can print a query, in its `dialect`."""

    @property
    def spellings(self) -> Spellings: ...


@runtime_checkable
class SpeltByServer(Protocol):
    """A database whose spellings depend on the server that answers, as MySQL's and MariaDB's do."""

    def server_spellings(self) -> Spellings:
        """Raises ConfigError if the server cannot run such a query."""
