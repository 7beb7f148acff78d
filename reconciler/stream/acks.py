"""Reads a loader's acknowledgements, in all four forms."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw

from reconciler.core.errors import UndecodableError
from reconciler.core.plan import Plan
from reconciler.core.protocols import Decoder
from reconciler.core.versions import ABSENT, NULL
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


class Target:
    """A table that messages are about."""

    __slots__ = ("acks", "changes", "decoder", "id", "plan")

    def __init__(self, plan: Plan, decoder: Decoder) -> None:
        self.plan, self.id, self.decoder = plan, plan.id, decoder
        self.changes = self.acks = 0


class AckReader:
    def __init__(self, fields: Mapping[str, str], reject: Callable[[Target | None, UndecodableError], None]) -> None:
        """`fields` gives the loader's own name for any field. `reject` hears of each one that is skipped."""
        one: Any = msgspec.defstruct("Acknowledgement", _FIELDS, rename=dict(fields), gc=False)
        # Not strict: loaders write numbers and booleans as text.
        self._decode = msgspec.json.Decoder(one | list[Raw], strict=False).decode
        self._decode_one = msgspec.json.Decoder(one, strict=False).decode
        self._reject = reject
        self._by_name: dict[str | None, Target] = {}
        self._by_topic: dict[str | None, Target] = {}

    def watch(self, targets: Iterable[Target]) -> None:
        """A table answers to its own name first, and then to any other that only it has."""
        self._by_topic = {target.plan.topic: target for target in targets}
        aliases: dict[str, set[Target]] = {}
        for target in self._by_topic.values():
            plan = target.plan
            tables = [side.table for side in (plan.source, plan.warehouse) if side]
            names = [plan.name, plan.topic or "", *(n for t in tables for n in (t.name, f"{t.schema}.{t.name}"))]
            for name in names:
                aliases.setdefault(name, set()).add(target)
        self._by_name = {name: owners.pop() for name, owners in aliases.items() if len(owners) == 1}
        self._by_name |= {target.plan.table: target for target in self._by_topic.values()}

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
            ack = self._observe(parsed, at)
            return [ack] if ack else []
        if len(parsed) > MAX_ACKS_PER_MESSAGE:
            self._reject(None, UndecodableError(f"holds over {MAX_ACKS_PER_MESSAGE} acknowledgements", "too_many_acks"))
            return []
        return [ack for item in map(self._parse_one, parsed) if item and (ack := self._observe(item, at))]

    def _parse_one(self, text: Raw) -> Any:
        try:
            return self._decode_one(text)
        except _UNPARSABLE as error:
            self._reject(None, _unparsable(error))
            return None

    def _observe(self, ack: Any, at: int) -> Ack | LoadedThrough | None:
        target = self._by_name.get(ack.table) or self._by_topic.get(ack.topic)
        try:
            if target is None:
                if ack.table is None and ack.topic is None:
                    raise UndecodableError("has neither table nor topic; see acks.fields", "bad_ack")
                raise UndecodableError(
                    f"names {(ack.table or ack.topic)[:80]!r}, which is not watched", "unknown_table"
                )
            observation = self._watermark(ack, target, at) if ack.key is _NO_KEY else self._by_key(ack, target, at)
        except UndecodableError as error:
            self._reject(target, error)
            return None
        target.acks += 1
        return observation

    def _watermark(self, ack: Any, target: Target, at: int) -> LoadedThrough:
        if ack.through_offset is None or ack.partition is None or ack.error:
            raise UndecodableError("has neither a key, nor a partition and through_offset; see acks.fields", "bad_ack")
        return LoadedThrough(at, target.id, ack.partition, ack.through_offset)

    def _by_key(self, ack: Any, target: Target, at: int) -> Ack:
        plan = target.plan
        if ack.deleted:
            version = ABSENT
        elif plan.updated_at is None:
            version = NULL
        elif ack.updated_at is not UNSET:
            version = target.decoder.version(ack.updated_at)
        elif ack.error or ack.offset is not None or (plan.source and plan.source.table.schemaless):
            version = NULL
        else:
            raise UndecodableError("has none of updated_at, deleted and offset; see acks.fields", "bad_updated_at")
        key = target.decoder.key(ack.key)
        if ack.offset is None and not ack.error:
            return Ack(at, target.id, key, version)
        partition, offset = (-1 if number is None else number for number in (ack.partition, ack.offset))
        return Ack(at, target.id, key, version, partition, offset, str(ack.error) if ack.error else None)


def _unparsable(error: Exception) -> UndecodableError:
    if isinstance(error, RecursionError):
        return UndecodableError("is nested too deeply", "too_deep")
    return UndecodableError(f"is not an acknowledgement: {error}", "bad_ack")
