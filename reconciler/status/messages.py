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
    """Give either `keys` or `all`. The fields after `all` go with it, and the first four are those of `stuck`."""

    table: str
    keys: Annotated[list[list[str | int | None]], Meta(max_length=MAX_KEYS_PER_REQUEST)] = []
    all: bool = False
    state: str | None = None
    cause: str | None = None
    older_than: str | None = None
    newer_than: str | None = None
    found_before: str | None = None
    """A time, by default now. What became a finding later is left alone."""
    limit: Annotated[int, Meta(ge=1)] | None = None
    """Change at most this many, oldest first."""
    after: str | None = None
    """The `next` of the answer before."""


class MuteRequest(UnmuteRequest, kw_only=True):
    """Give either `keys` or `all`. `all` leaves earlier mutes as they are, unless `state` is `muted`."""

    duration: Annotated[str, Meta(examples=["7d"])] = field(name="for")
    reason: str


class Muted(Struct, omit_defaults=True):
    muted: int
    next: str | None = None
    """Set if `limit` was reached before the end."""


class Unmuted(Struct, omit_defaults=True):
    unmuted: int
    next: str | None = None


class OffsetRange(Struct):
    topic: str
    partition: int
    first: int
    last: int


class Incident(Struct, kw_only=True):
    """Findings that share a cause and a stretch of time or offsets."""

    table: str
    cause: str
    rows: int
    since: str | None
    until: str | None
    """None if there were too many findings to read to the last."""
    offsets: list[OffsetRange]
    summary: str = ""
    next_step: str
    command: str | None


class IncidentList(Struct):
    incidents: list[Incident]


class ForgetRequest(Struct, forbid_unknown_fields=True):
    pipeline: str


class Forgotten(Struct):
    forgotten: str
