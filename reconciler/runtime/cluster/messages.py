"""What the internal topics hold: a byte with the format version, and then MessagePack.

Fields are stored: append, and never reorder.
"""

from collections.abc import Iterator, Sequence
from typing import Final, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reconciler.core.errors import ReconcilerError
from reconciler.verdict.observations import Observation

FORMAT_VERSION: Final = 2
"""Format 2 has more kinds of observation, and more fields. A message of format 1 is read as it is."""
MAX_MESSAGE_BYTES: Final = 900_000
"""Brokers take a megabyte by default."""

_Message = TypeVar("_Message")
_encode = msgspec.msgpack.Encoder().encode


class ClusterError(ReconcilerError):
    """Ends the worker."""


class Run(Struct, array_like=True, tag=1):
    """What one input partition brought for one shard, each observation beside the offset of its record."""

    lane: str
    offsets: list[int]
    observations: list[Observation]
    next_offset: int
    """With this, the shard has been sent all that comes before that offset."""
    rewound: bool = False
    """The partition is read again from its start, so the offsets seen so far mean nothing."""


class Parcel(Struct, array_like=True, tag=2):
    """Observations that come from no partition. They are folded once the shard's clock has reached `until`."""

    until: int
    observations: list[Observation]


class Listing(Struct, array_like=True, tag=3):
    """Ends a catalogue, whose tables came as observations: the pipeline has no others."""

    tables: list[str]


class Mark(Struct, array_like=True, tag=4):
    """All that the partitions of these slots hold up to `frontier` has been sent."""

    slots: list[int]
    frontier: int
    acks_from: int = 0


Item: TypeAlias = Run | Parcel | Listing | Mark


class Batch(Struct, array_like=True):
    pipeline: str
    catalogue: int
    """The version of the pipeline's tables that the sender went by."""
    items: list[Item]


class Entry(Struct, array_like=True):
    """One message of a changelog. Its parts, joined, are one atomic write."""

    expects: int
    """It counts only if it landed at this offset."""
    writer: int
    part: int
    parts: int
    data: bytes


def encode(message: Struct) -> bytes:
    return bytes([FORMAT_VERSION]) + _encode(message)


def decode(data: bytes, decoder: "msgspec.msgpack.Decoder[_Message]", where: str) -> _Message:
    if data and data[0] > FORMAT_VERSION:
        raise ClusterError(
            f"{where} has format {data[0]}, and this version reads up to {FORMAT_VERSION}; "
            "upgrade cdc-reconciler on this worker, or start afresh under another cluster.name"
        )
    try:
        return decoder.decode(memoryview(data)[1:])
    except msgspec.DecodeError as error:
        raise ClusterError(f"{where} was not written by a worker ({error}); use another cluster.name") from None


def pack(batch: Batch) -> Iterator[bytes]:
    """As one message, or as several in order."""
    data = encode(batch)
    if len(data) <= MAX_MESSAGE_BYTES:
        yield data
        return
    for items in _halves(batch.items):
        yield from pack(replace(batch, items=list(items)))


def _halves(items: Sequence[Item]) -> tuple[Sequence[Item], Sequence[Item]]:
    if len(items) > 1:
        return items[: len(items) // 2], items[len(items) // 2 :]
    item = items[0]
    if isinstance(item, Listing | Mark) or len(item.observations) < 2:
        raise ClusterError(f"one table's description is over {MAX_MESSAGE_BYTES:,} bytes; exclude that table")
    middle = len(item.observations) // 2
    first, second = item.observations[:middle], item.observations[middle:]
    if isinstance(item, Parcel):
        return [Parcel(item.until, first)], [Parcel(item.until, second)]
    return (
        [Run(item.lane, item.offsets[:middle], first, item.offsets[middle], item.rewound)],
        [Run(item.lane, item.offsets[middle:], second, item.next_offset)],
    )
