"""The one next step for a finding, or for many that are alike. No command that it prints changes a database."""

from collections.abc import Collection
from typing import NamedTuple

from reconciler.status.commands import command

_WHERE_TO_LOOK = {
    "not_captured": "Check the connector's log and filters, and look for writes that bypass the source's log.",
    "not_loaded": "Check that the loader runs, and look in its log and dead-letter queue.",
    "lost_after_load": "Find what else writes to the warehouse's table: a clean-up job, a restore, a second loader.",
    "unknown": "Check that the connector and the loader run.",
}


class Advice(NamedTuple):
    text: str
    command: str | None = None


def advise(table: str, states: Collection[str], cause: str | None, rejected: bool, url: str) -> Advice:
    """`states` are findings' states, and `url` is the daemon that the reader is asking."""
    if cause == "loader_behind":
        return Advice("Wait: findings heal as the loader catches up. If they stay, check that it runs, and its lag.")
    look = "Mend what the loader rejected." if rejected else _WHERE_TO_LOOK.get(cause or "", "")
    recheck = command("recheck", table, "--wait", url=url)
    if set(states) == {"duplicate"}:
        mend = "If the warehouse keeps old versions, set loader.latest_by. Otherwise remove the surplus rows. Then:"
        return Advice(mend, recheck)
    if set(states) == {"extra"}:
        if cause == "not_captured":
            look = "A cascaded delete, or one that bypassed the source's log, leaves no event."
        mend = (
            "A snapshot sends no deletes. If the warehouse is meant to keep deleted rows, set deletes: ignore. "
            "Otherwise make sure that the source's delete was intended, and repeat it in the warehouse. Then:"
        )
        return Advice(f"{look} {mend}".strip(), recheck)
    mend = "This prints the signal that asks Debezium for a fresh copy, and sends nothing:"
    return Advice(f"{look} {mend}".strip(), command("repair", table, url=url))
