"""What `verify` asks of a database beyond its rows. Both Protocols are optional."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from reconciler.core.catalogue import Table


class Stillness(Struct, frozen=True):
    """Whether some tables were written between two moments."""

    still: bool | None
    """None if the database cannot show it."""
    evidence: str
    """What shows it; or why nothing does, and the fix. It follows a colon, and holds no value of any row."""
    before: str | None = None
    after: str | None = None
    """The positions in the database's log. Housekeeping and writes to other tables move them too."""


class WriteWatch(Protocol):
    def finish(self) -> Stillness:
        """Called once. Raises DatabaseError."""


@runtime_checkable
class WatchesWrites(Protocol):
    """A source that can tell whether tables were written."""

    def watch_writes(self, tables: Sequence[Table]) -> WriteWatch:
        """Starts now. It holds no lock and no transaction, and ends with the connection. Raises DatabaseError."""


class KeySequence(Struct, frozen=True):
    """A sequence or an auto-increment that fills a column."""

    name: str
    table: Table
    column: str
    next_value: int | None
    """None if the user may not read it."""
    furthest: int | None
    """The column's highest value, or its lowest if the sequence counts down. None if it has none."""
    ascending: bool = True

    @property
    def is_behind(self) -> bool:
        if self.next_value is None or self.furthest is None:
            return False
        return self.next_value <= self.furthest if self.ascending else self.next_value >= self.furthest


@runtime_checkable
class HasSequences(Protocol):
    def sequences(self, tables: Sequence[Table]) -> list[KeySequence]:
        """Those that fill these tables' whole-number columns. Filters do not apply. Raises DatabaseError."""
