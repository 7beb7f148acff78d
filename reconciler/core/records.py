"""Optional abilities of an event format, for Kafka records that are more than a key and a value for one change."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, runtime_checkable

from reconciler.core.keys import Key
from reconciler.core.versions import Version


@runtime_checkable
class ReadingHeaders(Protocol):
    """An event format that needs a record's headers. Those of any other format are never fetched."""

    def with_headers(
        self, key: bytes | None, value: bytes | None, headers: Sequence[tuple[str, Any]] | None
    ) -> tuple[bytes | None, bytes | None]:
        """The key and the value as its decoders take them, with what the headers add. Never raises."""


@runtime_checkable
class SharingTopics(Protocol):
    """A format that is `NamingTables`, and whose topics may hold any table, whatever the config says."""

    shares_topics: Literal[True]


@runtime_checkable
class Batching(Protocol):
    """A decoder of records that may hold several changes. It is then not asked for `Decoder.change`."""

    def changes(self, key: bytes | None, value: bytes | None) -> list[tuple[Key | None, Version, int]]:
        """Each as `Decoder.change` gives it, and at most one for each key."""
