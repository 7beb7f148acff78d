"""Reads a loader's acknowledgements, in all four forms."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import starmap
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import UNSET, Meta, Raw

from reconciler.core.errors import UndecodableError
from reconciler.core.versions import ABSENT, NULL
from reconciler.stream.feeds import Feed, Target
from reconciler.verdict.observations import Ack, LoadedThrough

MAX_ACK_BYTES = 16 * 2**20
MAX_ACKS_PER_MESSAGE = 50_000

_NO_KEY = Raw(b"")
_UNPARSABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_FIELDS: list[tuple[str, Any, Any]] = [
    ("table", str | None, None),
    ("key", Raw, _NO_KEY),
    ("updated_at", Any, UNSET),
    ("deleted", bool | None, None),
    ("error", Any, None),
    ("topic", str | None, None),
    ("partition", Annotated[int, Meta(ge=0, lt=2**31)] | None, None),
    ("offset", Annotated[int, Meta(ge=0, lt=2**62)] | None, None),
    ("through_offset", Annotated[int, Meta(ge=-1, lt=2**62)] | None, None),
]
_PLAIN_FIELDS: list[Any] = [
    ("key", Raw),
    *(field for field in _FIELDS if field[0] not in ("key", "error", "offset")),
    ("error", None, None),
    ("offset", None, None),
]


class _Addressee(NamedTuple):
    """Whom an acknowledgement names."""

    target: Target
    feeds: Sequence[Feed]
    """The members that it may be about."""


class AckReader:
    def __init__(self, fields: Mapping[str, str], reject: Callable[[Target | None, UndecodableError], None]) -> None:
        """`fields` gives the loader's own name for any field. `reject` hears of each one that is skipped."""
        one: Any = msgspec.defstruct("Acknowledgement", _FIELDS, rename=dict(fields), gc=False)
        # Not strict: loaders write numbers and booleans as text.
        self._decode = msgspec.json.Decoder(one | list[Raw], strict=False).decode
        self._decode_one = msgspec.json.Decoder(one, strict=False).decode
        plain: Any = msgspec.defstruct("Plain", _PLAIN_FIELDS, rename=dict(fields), gc=False)
        self._decode_plain = msgspec.json.Decoder(plain, strict=False).decode
        self._reject = reject
        self._sole_feeds: dict[str | None, Feed] = {}
        self._by_name: dict[str | None, _Addressee] = {}
        self._by_topic: dict[str | None, list[_Addressee]] = {}

    def watch(self, targets: Collection[Target]) -> None:
        """A route answers to its own name first, then to its members', and then to any other that only it has."""
        topics: defaultdict[str | None, dict[Target, list[Feed]]] = defaultdict(dict)
        aliases: defaultdict[str | None, dict[Target, list[Feed]]] = defaultdict(dict)
        for target in targets:
            held = target.plan.warehouse.table if target.plan.warehouse else None
            for feed in target.feeds:
                member = feed.member
                topics[member.topic].setdefault(target, []).append(feed)
                for name in {member.name, member.table, f"{member.schema}.{member.table}", member.topic}:
                    aliases[name].setdefault(target, []).append(feed)
            for name in (target.plan.name, *((held.name, f"{held.schema}.{held.name}") if held else ())):
                aliases[name][target] = target.feeds
        self._by_topic = {topic: [*starmap(_Addressee, owners.items())] for topic, owners in topics.items()}
        self._by_name = {name: _Addressee(*owners.popitem()) for name, owners in aliases.items() if len(owners) == 1}
        self._by_name |= {target.plan.table: _Addressee(target, target.feeds) for target in targets}
        self._sole_feeds = {
            name: feeds[0]
            for name, (target, feeds) in self._by_name.items()
            if len(feeds) == 1 and target.plan.updated_at and not feeds[0].key_prefix
        }

    def read_plain(self, messages: Sequence[Any], times: Sequence[int]) -> list[Ack] | None:
        """What `read` gives, but faster, if each message is one acknowledgement by key and version. Else None."""
        try:
            if max(map(len, messages)) > MAX_ACK_BYTES:
                return None
            parsed = list(map(self._decode_plain, messages))
            feeds = [self._sole_feeds[ack.table] for ack in parsed]
            acks = [
                Ack(at, f.id, f.decoder.key(ack.key), ABSENT if ack.deleted else f.decoder.version(ack.updated_at))
                for at, ack, f in zip(times, parsed, feeds, strict=True)
                if ack.updated_at is not UNSET or ack.deleted
            ]
        except (*_UNPARSABLE, UndecodableError, KeyError, TypeError):
            return None
        if len(acks) < len(messages):
            return None
        for feed, count in Counter(feeds).items():
            feed.target.acks += count
        return acks

    def read(self, message: bytes, at: int) -> list[Ack | LoadedThrough]:
        """One bad acknowledgement in an array costs no other."""
        if len(message) > MAX_ACK_BYTES:
            self._reject(None, UndecodableError(f"is larger than {MAX_ACK_BYTES // 2**20} MiB", "too_large"))
            return []
        try:
            parsed = self._decode(message)
        except _UNPARSABLE as error:
            self._reject(None, _unparsable(error))
            return []
        if type(parsed) is not list:
            return self._observe(parsed, at)
        if len(parsed) > MAX_ACKS_PER_MESSAGE:
            self._reject(None, UndecodableError(f"holds over {MAX_ACKS_PER_MESSAGE} acknowledgements", "too_many_acks"))
            return []
        return [ack for item in map(self._parse_one, parsed) if item for ack in self._observe(item, at)]

    def _parse_one(self, text: Raw) -> Any:
        try:
            return self._decode_one(text)
        except _UNPARSABLE as error:
            self._reject(None, _unparsable(error))
            return None

    def _observe(self, ack: Any, at: int) -> list[Ack | LoadedThrough]:
        target = None
        try:
            named = self._by_name.get(ack.table)
            if named is None and ack.key is _NO_KEY and ack.topic in self._by_topic:
                return [mark for named in self._by_topic[ack.topic] for mark in _watermarks(ack, *named, at)]
            target, feeds = named or self._of_topic(ack)
            if len(feeds) > 1 and ack.topic in self._by_topic:
                feeds = next((own.feeds for own in self._by_topic[ack.topic] if own.target is target), feeds)
                feeds = named.feeds if named and len(named.feeds) < len(feeds) else feeds
            return _watermarks(ack, target, feeds, at) if ack.key is _NO_KEY else [_by_key(ack, target, feeds, at)]
        except UndecodableError as error:
            self._reject(target, error)
            return []

    def _of_topic(self, ack: Any) -> _Addressee:
        owners = self._by_topic.get(ack.topic, ())
        if len(owners) == 1 and not (ack.table and owners[0].feeds[0].member.shares_topic):
            return owners[0]
        if not ack.table and (owners or not ack.topic):
            what = "names only a topic that several tables share" if owners else "has neither table nor topic"
            raise UndecodableError(f"{what}; see acks.fields", "bad_ack")
        raise UndecodableError(f"names {(ack.table or ack.topic)[:80]!r}, which is not watched", "unknown_table")


def _watermarks(ack: Any, target: Target, feeds: Sequence[Feed], at: int) -> list[Ack | LoadedThrough]:
    """One for each member that has a share of the partition."""
    if ack.through_offset is None or ack.partition is None or ack.error:
        raise UndecodableError("has neither a key, nor a partition and through_offset; see acks.fields", "bad_ack")
    if not _on_one_topic(feeds):
        raise UndecodableError(f"does not say which topic of {target.plan.name} it means; add topic", "bad_ack")
    target.acks += 1
    return [LoadedThrough(at, target.id, feed.first_partition + ack.partition, ack.through_offset) for feed in feeds]


def _by_key(ack: Any, target: Target, feeds: Sequence[Feed], at: int) -> Ack:
    """With no member named, the key must hold the origin, and an offset counts only if the route has one topic."""
    plan, feed = target.plan, feeds[0] if len(feeds) == 1 else None
    decoder = (feed or target).decoder
    offset = ack.offset if feed or len(plan.topics) == 1 else None
    if ack.deleted:
        version = ABSENT
    elif plan.updated_at is None:
        version = NULL
    elif ack.updated_at is not UNSET:
        version = decoder.version(ack.updated_at)
    elif ack.error or offset is not None or (plan.source and plan.source.table.schemaless):
        version = NULL
    elif ack.offset is not None:
        raise UndecodableError(f"does not say which topic of {plan.name} its offset is in; add topic", "bad_ack")
    else:
        raise UndecodableError("has none of updated_at, deleted and offset; see acks.fields", "bad_updated_at")
    key = feed.key_prefix + decoder.key(ack.key) if feed else decoder.key(ack.key)
    target.acks += 1
    if offset is None and not ack.error:
        return Ack(at, target.id, key, version)
    partition = -1 if feed is None or ack.partition is None else feed.first_partition + ack.partition
    error = str(ack.error) if ack.error else None
    return Ack(at, target.id, key, version, partition, -1 if offset is None else offset, error)


def _on_one_topic(feeds: Sequence[Feed]) -> bool:
    return all(feed.member.topic == feeds[0].member.topic for feed in feeds)


def _unparsable(error: Exception) -> UndecodableError:
    if isinstance(error, RecursionError):
        return UndecodableError("is nested too deeply", "too_deep")
    return UndecodableError(f"is not an acknowledgement: {error}", "bad_ack")
