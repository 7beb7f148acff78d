"""The hot path: a JSON envelope just like the last one, read by a typed decode of only the needed fields.

It is several times faster than parsing the whole record. It answers None, or raises, for whatever is unusual.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct, defstruct
from msgspec.structs import astuple

from connectors.debezium.columns import PartReader, VersionReader
from connectors.debezium.decoder import Change, Shortcut
from connectors.debezium.messages import MAX_MESSAGE_BYTES
from connectors.debezium.positions import position
from reconciler.core import keys
from reconciler.core.keys import MAX_KEY_BYTES, Key
from reconciler.core.protocols import NoticesSnapshots
from reconciler.core.versions import ABSENT, NULL


class _Source(Struct, gc=False):
    lsn: Any = None
    file: Any = None
    pos: Any = None


@lru_cache(maxsize=1024)
def key_shortcut(names: tuple[str, ...], readers: tuple[PartReader, ...], plain_int: bool) -> Callable[[Any], Key]:
    """Reads a JSON object that holds these names. `plain_int` says that a lone integer is shown as it comes."""
    parse = _key_parser(names)

    def read(text: Any) -> Key:
        fields = parse(text)
        if plain_int and type(fields.part0) is int and fields.part0 >= 0:
            return b"%d" % fields.part0
        key = keys.encode([reader(value) for reader, value in zip(readers, astuple(fields), strict=False)])
        if len(key) > MAX_KEY_BYTES:
            raise ValueError
        return key

    return read


@lru_cache(maxsize=1024)
def envelope_shortcut(
    read_key: Callable[[Any], Key],
    updated_at: str | None,
    read_version: VersionReader,
    heads: tuple[bytes, bytes],
) -> Shortcut:
    parse = _envelope_parser(updated_at)

    def read(key: Any, value: Any, decoder: NoticesSnapshots) -> Change | None:
        if len(value) > MAX_MESSAGE_BYTES or len(key) > MAX_MESSAGE_BYTES:
            return None
        envelope = parse(value)
        if envelope.op == "d":
            version = ABSENT
        elif envelope.after is None:
            return None
        else:
            version = read_version(envelope.after.version) if updated_at else NULL
            if envelope.op == "r":
                decoder.saw_snapshot = True
        source = envelope.source
        return read_key(key), version, position(source.lsn, source.file, source.pos)

    key_head, value_head = heads
    if not key_head and not value_head:
        return read
    key_part, value_part = (slice(len(head), -1 if head else None) for head in heads)

    def read_payloads(key: bytes, value: bytes, decoder: NoticesSnapshots) -> Change | None:
        """A schema is most of its message, and comparing it is much cheaper than parsing it."""
        if value.startswith(value_head) and key.startswith(key_head) and key[-1] == value[-1] == ord("}"):
            return read(key[key_part], value[value_part], decoder) if len(value) <= MAX_MESSAGE_BYTES else None
        return None

    return read_payloads


# A parser is slow to build, and most of a pipeline's tables have the same names.
@lru_cache(maxsize=1024)
def _key_parser(names: tuple[str, ...]) -> Callable[[Any], Any]:
    renamed = {f"part{index}": name for index, name in enumerate(names)}
    return _parser(defstruct("Key", list(renamed), rename=renamed, gc=False))


@lru_cache(maxsize=1024)
def _envelope_parser(updated_at: str | None) -> Callable[[Any], Any]:
    row: Any = defstruct("Row", ["version"] if updated_at else [], rename={"version": updated_at or ""}, gc=False)
    fields = [("op", Literal["c", "u", "r", "d"]), ("source", _Source), ("after", row | None, None)]
    return _parser(defstruct("Envelope", fields, gc=False))  # type: ignore[arg-type]


def _parser(shape: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(shape, float_hook=Decimal).decode
