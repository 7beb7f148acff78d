"""A gap is something that the config asks us to watch, and that we cannot see.

A blind spot is different: it is what the config chose not to look at. `accept_gaps` turns a gap into one.
"""

from typing import Final, Literal, TypeAlias, get_args

from msgspec import Struct

GapKind: TypeAlias = Literal[
    "no_events", "connector_down", "rejected_events", "missing_column", "unreadable_keys", "nothing_compared"
]
GAP_KINDS: Final[tuple[GapKind, ...]] = get_args(GapKind)


class Gap(Struct, frozen=True):
    kind: str
    """One of GAP_KINDS. It is typed as text so that a client can read the kinds of a later release."""
    detail: str
    """What was not seen, and how to close the gap."""
