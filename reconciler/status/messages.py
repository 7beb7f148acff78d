"""The API's requests and answers, beyond those of `reconciler.status.types`. The commands read the same types."""

from typing import Annotated, Final

from msgspec import Meta, Struct, field

from reconciler.status.types import TableStatus

MAX_KEYS_PER_REQUEST: Final = 10_000
MAX_REASON_LENGTH: Final = 500


class Failure(Struct):
    error: str


class TableList(Struct):
    tables: list[TableStatus]


class TableDetail(TableStatus, kw_only=True):
    key_columns: list[str] = []
    topic: str | None = None
    grace_seconds: float | None = None


class RecheckRequest(Struct, forbid_unknown_fields=True):
    """Give either `table` or `all`."""

    table: str | None = None
    all: bool = False


class RecheckedTables(TableList):
    refused: dict[str, str] = {}
    """Why each of these tables cannot be swept."""


class UnmuteRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    """Give either `keys` or `all`."""

    table: str
    keys: Annotated[list[list[str | int | None]], Meta(max_length=MAX_KEYS_PER_REQUEST)] = []
    all: bool = False


class MuteRequest(UnmuteRequest, kw_only=True):
    """Give either `keys` or `all`."""

    duration: Annotated[str, Meta(examples=["7d"])] = field(name="for")
    reason: str


class Muted(Struct):
    muted: int


class Unmuted(Struct):
    unmuted: int


class ForgetRequest(Struct, forbid_unknown_fields=True):
    pipeline: str


class Forgotten(Struct):
    forgotten: str
