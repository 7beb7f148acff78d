"""How a source database spells the parts of a Debezium signal, which asks for an incremental snapshot of some rows."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

from reconciler.core.catalogue import Column
from reconciler.core.keys import Parts


class SignalDialect(Protocol):
    def collection(self, schema: str, table: str) -> str | None:
        """The name for `data-collections`, where a regular expression of `schema.table` would not find the table."""

    def term(self, parts: Parts, typed: Sequence[Column], held_in: Sequence[Column]) -> str | None:
        """One key's share of a filter, for `any_of`. None if no row could hold the key."""

    def any_of(self, terms: Sequence[str], held_in: Sequence[Column]) -> str:
        """The filter for the rows that have one of these keys."""

    def insert(self, signal_table: str, signal: Mapping[str, Any]) -> str:
        """The statement that adds a signal to the connector's `signal.data.collection`. Raises ConfigError."""


@runtime_checkable
class Signalling(Protocol):
    """A source for which `repair` can name single rows. For any other, it can only name the whole table."""

    signal_dialect: ClassVar[SignalDialect]
