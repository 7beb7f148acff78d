"""What the owner of some shards can be asked. In a cluster, these travel between workers as MessagePack."""

from typing import TypeAlias

from msgspec import Struct

from reconciler.core.keys import Key
from reconciler.history.trend import Slots
from reconciler.status.types import StuckQuery
from reconciler.verdict.observations import Mute


class AskReport(Struct, tag=True):
    catalogues: list[int] | None
    """Those whose plans the asker has."""


class AskStuck(Struct, tag=True):
    query: StuckQuery
    now: int


class AskKey(Struct, tag=True):
    table: str
    key: Key


class AskLive(Struct, tag=True):
    table: str
    key: Key


class AskTrend(Struct, tag=True):
    slots: Slots


class AskMute(Struct, tag=True):
    mute: Mute


class AskSweep(Struct, tag=True):
    table: str


class AskForget(Struct, tag=True):
    pipeline: str


Question: TypeAlias = AskReport | AskStuck | AskKey | AskLive | AskTrend | AskMute | AskSweep | AskForget
