"""Which member of which route a record is about, and the decoder that reads it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from confluent_kafka import Message
from msgspec.structs import replace

from reconciler.core import keys
from reconciler.core.catalogue import Part
from reconciler.core.errors import UndecodableError
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import Decoder, EventFormat, NoticesSnapshots
from reconciler.core.records import Batching, ReadingHeaders, SharingTopics
from reconciler.core.routes import Member, NamingTables, TableName, route_partition

MAX_NAMES_PER_TOPIC = 100_000
"""That are remembered. Any further name is looked for again at each record."""


class Target:
    """A route that messages are about."""

    def __init__(self, plan: Plan, events: EventFormat) -> None:
        self.plan, self.id, self.events = plan, plan.id, events
        self.changes = self.acks = 0
        parts = {part.member: part for part in plan.source.table.parts} if plan.source else {}
        self.feeds = [Feed(self, member, parts.get(member.number)) for member in plan.members if member.topic]

    @cached_property
    def decoder(self) -> Decoder:
        """Of whole keys, which begin with the origin if the route has one."""
        return self.events.decoder(self.plan)


class Feed:
    """One member's records."""

    def __init__(self, target: Target, member: Member, part: Part | None) -> None:
        self.target, self.id, self.member, self._part = target, target.id, member, part
        self.first_partition = route_partition(member.number, 0)
        self.key_prefix = b"" if member.origin is None else keys.encode([member.origin, ""])

    @cached_property
    def decoder(self) -> Decoder:
        """Of keys as the member holds them, to which `key_prefix` must be added."""
        return self.target.events.decoder(self._own_plan())

    @cached_property
    def read(self) -> Callable[[bytes | None, bytes | None], Any]:
        """Gives a record's change or None; or a list of changes, if the decoder is `Batching`."""
        return self.decoder.changes if isinstance(self.decoder, Batching) else self.decoder.change

    def take_snapshot_sign(self) -> bool:
        """Whether a snapshot's row was decoded since the last call. A snapshot does not tell what was deleted."""
        decoder = self._noticing
        if decoder is None or not decoder.saw_snapshot:
            return False
        decoder.saw_snapshot = False
        return True

    @cached_property
    def _noticing(self) -> NoticesSnapshots | None:
        return self.decoder if isinstance(self.decoder, NoticesSnapshots) else None

    def _own_plan(self) -> Plan:
        """The plan that the member would have by itself."""
        plan, skipped = self.target.plan, int(self.member.origin is not None)

        def without_origin(side: Side | None) -> Side | None:
            return side and replace(side, key=side.key[skipped:])

        source, updated_at = without_origin(plan.source), plan.updated_at
        if source and self._part:
            own = {column.name: column for column in self._part.columns}
            key = tuple(own.get(column.name, column) for column in source.key)
            source = replace(source, table=source.table.part(self._part), key=key)
            updated_at = updated_at and own.get(updated_at.name, updated_at)
        warehouse = without_origin(plan.warehouse)
        return replace(plan, key=plan.key[skipped:], updated_at=updated_at, source=source, warehouse=warehouse)


class Topic:
    """The members whose changes come on one topic."""

    def __init__(self, feeds: list[Feed], events: EventFormat, on_unknown: Callable[[TableName], None]) -> None:
        """`on_unknown` hears once of each table that is named on a shared topic, and is not watched."""
        self.feeds, self._on_unknown = feeds, on_unknown
        self.targets = list(dict.fromkeys(feed.target for feed in feeds))
        shared = isinstance(events, SharingTopics) or any(feed.member.shares_topic for feed in feeds)
        self._with_headers = events.with_headers if isinstance(events, ReadingHeaders) else None
        self._table_of = events.table_of if shared and isinstance(events, NamingTables) else None
        self._by_table: defaultdict[str, list[Feed]] = defaultdict(list)
        for feed in feeds:
            self._by_table[feed.member.table].append(feed)
        self._found: dict[TableName | None, Feed | None] = {None: None}
        self._unnamed = _alike(feeds)

    @cached_property
    def batches(self) -> bool:
        """Whether a record may hold several changes."""
        return isinstance(self.feeds[0].decoder, Batching)

    def decode(self, records: Sequence[Message]) -> tuple[Iterator[Any], list[Feed | None]]:
        """What `Feed.read` makes of each record, and each record's feed.

        The changes come from a `map`, which can go on after a record has raised an error. By then its feed is listed.
        """
        keys: Sequence[Any] = list(map(Message.key, records))
        values: Sequence[Any] = list(map(Message.value, records))
        if self._with_headers:
            headers: Iterator[Any] = map(Message.headers, records)
            keys, values = zip(*map(self._with_headers, keys, values, headers), strict=True)
        table_of, found = self._table_of, self._found
        if table_of is None:
            return map(self.feeds[0].read, keys, values), [self.feeds[0]] * len(keys)
        feeds: list[Feed | None] = []

        def change(key: bytes | None, value: bytes | None) -> Any:
            try:
                name = table_of(key, value)
                feed = found[name] if name in found else self._find(name)
            except UndecodableError:
                if (feed := self._unnamed) is None:
                    feeds.append(None)
                    raise
            feeds.append(feed)
            return feed and feed.read(key, value)

        return map(change, keys, values), feeds

    def _find(self, name: Any) -> Feed | None:
        feed = self._find_by_table(name) if name.origin is None else self._find_by_origin(name)
        if len(self._found) < MAX_NAMES_PER_TOPIC:
            self._found[name] = feed
            if feed is None:
                self._on_unknown(name)
        return feed

    def _find_by_table(self, name: TableName) -> Feed | None:
        """A schema that the record or the config does not give matches any."""
        feeds = self._by_table.get(name.table, [])
        feeds = [feed for feed in feeds if not name.schema or feed.member.schema in ("", name.schema)]
        of_server = [feed for feed in feeds if feed.member.server == name.server]
        feed = _alike(of_server or feeds)
        if feeds and feed is None:
            raise UndecodableError(
                f"several watched tables are named {name.table}, and the record does not say which it is about; "
                "give each source its connector's topic.prefix as its name, or each table a topic of its own",
                "no_table",
            )
        return feed

    def _find_by_origin(self, name: TableName) -> Feed:
        feed = _alike([feed for feed in self.feeds if feed.member.origin == name.origin]) or self._unnamed
        if feed is None:
            raise UndecodableError(
                f"the record names no table, and no watched table has its origin {name.origin!r:.100}; "
                "add table to the add.fields of the unwrapping transform",
                "no_table",
            )
        return feed


def topics_of(targets: Iterable[Target], on_unknown: Callable[[TableName], None]) -> dict[str, Topic]:
    """A route that cannot be judged may still have its earlier topics, so it gives way to any other."""
    feeds: defaultdict[str, list[Feed]] = defaultdict(list)
    for target in sorted(targets, key=lambda target: target.plan.error is not None):
        for feed in target.feeds:
            feeds[feed.member.topic or ""].append(feed)
    return {name: Topic(own, own[0].target.events, on_unknown) for name, own in feeds.items()}


def _alike(feeds: Sequence[Feed]) -> Feed | None:
    """One that can stand for all, as they give a record the same route and the same key."""
    return feeds[0] if len({(feed.id, feed.key_prefix) for feed in feeds}) == 1 else None
