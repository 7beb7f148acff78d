"""Reads what an earlier release stored.

An entry is converted when it is read, and is stored in the current format when it next changes. So a ledger of any
size opens at once, a crash cannot leave it half converted, and a cluster can replay an older changelog.
"""

import msgspec

from reconciler.core.plan import Plan


def decode_plan(value: bytes) -> Plan:
    """The result must have the id that discovery gives the same table today, or its findings and mutes are dropped."""
    return msgspec.msgpack.decode(value, type=Plan)
