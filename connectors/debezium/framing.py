"""How a message names its schema in a registry.

| Written by | The schema's id |
|---|---|
| Confluent | A zero byte and four bytes, or a one and a 16-byte GUID; before the payload, or in a header |
| Apicurio | A zero byte and eight or four bytes before the payload, or eight bytes in a header |
"""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple
from uuid import UUID

# A message's first byte says what kind of id follows. The last two are ours, for ids that came in Apicurio's headers.
_NUMBER, _GUID, _GLOBAL_ID, _CONTENT_ID = b"\0", b"\1", b"\2", b"\3"
_ID_BYTES: Final = {_NUMBER: 4, _GUID: 16, _GLOBAL_ID: 8, _CONTENT_ID: 8}
_HEADERS: Final = {
    part: {
        f"__{part}_schema_id": b"",
        f"apicurio.{part}.globalId": _GLOBAL_ID,
        f"apicurio.{part}.contentId": _CONTENT_ID,
    }
    for part in ("key", "value")
}


class SchemaId(NamedTuple):
    kind: str
    """`id` or `longId` for four or eight bytes that do not say what they number; `guid`, `globalId` or `contentId`."""
    value: str

    @classmethod
    def of(cls, head: bytes) -> "SchemaId":
        mark, content = head[:1], head[1:]
        if mark == _GUID:
            return cls("guid", str(UUID(bytes=content)))
        kind = {_GLOBAL_ID: "globalId", _CONTENT_ID: "contentId"}.get(mark, "id" if len(content) == 4 else "longId")
        return cls(kind, str(int.from_bytes(content)))


def head_size(message: bytes) -> int:
    """Of the bytes that name its schema; 0 if it begins with none. Raises ValueError."""
    # No registry gives the id 0, so four zero bytes are the high half of a longer id.
    size = 8 if message.startswith(b"\0\0\0\0\0") else _ID_BYTES.get(message[:1])
    if size and len(message) <= size:
        raise ValueError("it is too short to name a schema")
    return size + 1 if size else 0


def with_header_id(message: bytes | None, part: str, headers: Sequence[tuple[str, Any]]) -> bytes | None:
    """A key or a value, with its schema's id moved from the headers to its front."""
    if message is not None:
        known = _HEADERS[part]
        for name, content in reversed(headers):
            if content and name in known:
                return known[name] + bytes(content) + message
    return message
