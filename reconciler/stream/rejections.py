"""Counts the messages that are skipped, and logs a few of them."""

import logging
import time
from collections import Counter, defaultdict

from confluent_kafka import Message

from reconciler.core.errors import UndecodableError

log = logging.getLogger(__name__)

LINES_PER_MINUTE = 20
_MAX_KINDS = 1_000


class Rejections:
    def __init__(self) -> None:
        self.counts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        """By table's name, None for no known table, and then by reason."""
        self._kinds: set[tuple[str | None, str]] = set()
        self._minute = 0
        self._lines: Counter[str] = Counter()

    def add(self, table: str | None, message: Message, error: UndecodableError) -> None:
        self.counts[table][error.reason] += 1
        # Only the message tells one unknown table from another.
        self.add_kind(table, str(error) if error.reason == "unknown_table" else error.reason)
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute = minute
            self._lines.clear()
        self._lines[error.reason] += 1
        if self._lines[error.reason] <= LINES_PER_MINUTE:
            more = "; more like it are only counted for a minute" * (self._lines[error.reason] == LINES_PER_MINUTE)
            where = (message.topic(), message.partition(), message.offset())
            log.warning("skipped %s partition %s offset %s (%s): %s%s", *where, error.reason, error, more)

    def add_kind(self, table: str | None, kind: str) -> None:
        """Of a skipped message that may mean that a table has come or changed."""
        if len(self._kinds) < _MAX_KINDS:
            self._kinds.add((table, kind))

    def take_kinds(self) -> set[tuple[str | None, str]]:
        """Of the messages that were skipped since the last call."""
        kinds, self._kinds = self._kinds, set()
        return kinds
