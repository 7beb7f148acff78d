"""What the engine needs from outside: a clock, an input and reads. Its store is in `ledger`.

No method of a port may block, unless the runtime has nothing else to do meanwhile, as in the `sweep` command.
"""

from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple, Protocol, TypeAlias

from reconciler.core.plan import Plan
from reconciler.discovery import Discovery
from reconciler.lookup.budget import ByteBudget
from reconciler.lookup.schedule import Readers
from reconciler.lookup.source import SourceReader
from reconciler.stream.health import StreamHealth
from reconciler.stream.timeline import Timeline
from reconciler.sweep.schedule import Scanner
from reconciler.verdict.observations import Observation

Clock: TypeAlias = Callable[[], int]
"""Microseconds since the epoch."""


class Stream(Protocol):
    """A pipeline's change events and acknowledgements."""

    saturated: bool
    """The last turn left records to read."""

    @property
    def acks_from(self) -> int:
        """Acknowledgements before this time never reached us; 0 until that is known."""

    def watch(self, plans: Collection[Plan], added: Collection[Plan], now: int) -> list[Observation]:
        """Sets the tables to follow. `added` are those that were not followed before."""

    def turn(self, timeline: Timeline, now: int) -> tuple[list[Observation], int]:
        """Reads what has come. Returns what is ready to fold, and the time up to which that is everything."""

    def health(self) -> StreamHealth: ...


class Catalogue(Protocol):
    """A pipeline's tables."""

    @property
    def latest(self) -> Discovery | None: ...

    def refresh(self, reason: Hashable) -> None:
        """Asks for an early discovery. A reason that keeps coming back is heeded once."""


class Ports(NamedTuple):
    """One pipeline's."""

    catalogue: Catalogue
    stream: Stream | None
    readers: Readers
    scanner: Scanner
    bytes: ByteBudget
    """What the readers and the scanner have been billed."""
    source: SourceReader | None = None
    """For a pipeline that has both a source and a stream."""
