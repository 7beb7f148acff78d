"""One key's story in words: what is known of it, what that means, and what to do next."""

import shlex

from reconciler.status.types import KeyStory, RowState, StuckKey
from reconciler.status.verdicts import FINDING_STATES, show_moment

STATES = {
    "synced": "The warehouse holds the source's latest version, or neither holds the row.",
    "in_flight": "The latest change is not loaded yet, and is not overdue.",
    "missing": "The source has this row and the warehouse has not.",
    "stale": "The warehouse holds another version of this row than the source.",
    "extra": "The warehouse has this row and the source has not.",
    "differs": "Both sides hold the same version, but a compared column differs.",
    "duplicate": "The warehouse has more than one current row for this key.",
    "unverified": "There is no evidence either way yet.",
}
CAUSES = {
    "not_captured": "What the source holds never reached the change topic.",
    "loader_behind": "The change is on the topic, and the loader has not reached it.",
    "not_loaded": "The change is on the topic, and no load followed.",
    "lost_after_load": "The row was loaded, and the warehouse has changed since.",
    "unknown": "The evidence does not say which hop lost it.",
}
_WHERE_TO_LOOK = {
    "not_captured": "Check the connector's log and filters, and look for writes that bypass the source's log.",
    "not_loaded": "Look for this offset in the loader's log and dead-letter queue.",
    "lost_after_load": "Find what else writes to the warehouse's table: a clean-up job, a restore, a second loader.",
}


def note(stuck: StuckKey) -> str:
    """What a list of keys has room for."""
    notes = [f"rejected: {stuck.error}"] if stuck.error else []
    if stuck.muted_until:
        notes.append(f"muted until {show_moment(stuck.muted_until)}: {stuck.mute_reason}")
    return "; ".join(notes)


def facts(story: KeyStory) -> list[tuple[str, str]]:
    """In the order in which a row travels."""
    found = [("Since", show_moment(story.since))] if story.since else []
    found += [("Source", _row(story.source, "nothing is known")), ("Topic", _change(story))]
    if story.error or story.sink_offset is not None:
        found.append(("Loader", _loader(story)))
    found.append(("Warehouse", _warehouse(story)))
    if story.differing_columns:
        found.append(("Differs in", ", ".join(story.differing_columns)))
    if story.cause:
        found.append(("Cause", f"{story.cause}. {CAUSES.get(story.cause, '')}"))
    if story.read_at:
        found.append(("Last read", show_moment(story.read_at)))
    elif story.state in FINDING_STATES:
        found.append(("Last read", "never; this rests on acknowledgements"))
    if story.muted_until:
        found.append(("Muted", f"until {show_moment(story.muted_until)}: {story.mute_reason}"))
    return found


def next_step(story: KeyStory) -> tuple[str, str | None]:
    """What to do, and the command for it."""

    def command(name: str, *options: str) -> str:
        return shlex.join(["reconciler", name, story.table, *options])

    if story.state in ("synced", "in_flight"):
        return "Nothing to do.", None
    if story.state == "unverified":
        return "Have both databases read. That needs a source and a warehouse.", command("recheck", "--wait")
    if story.cause == "loader_behind":
        return "Check that the loader is running, and its lag. The row heals when the loader gets to it.", None
    look = "Mend what made the loader reject the row." if story.error else _WHERE_TO_LOOK.get(story.cause or "", "")
    if story.state == "extra":
        if story.cause == "not_captured":
            look = "A cascaded delete, or one that bypassed the source's log, leaves no event."
        mend = "A snapshot sends no deletes, so delete the row in the warehouse, and have it read again:"
        return f"{look} {mend}".strip(), command("recheck", "--wait")
    if story.state == "duplicate":
        mend = "Remove the surplus rows, or set loader.latest_by if the warehouse keeps old versions. Then:"
        return mend, command("recheck", "--wait")
    return f"{look} To have Debezium send the row again:".strip(), command("repair")


def _row(row: RowState | None, otherwise: str) -> str:
    if row is None:
        return otherwise
    if row.deleted:
        return "deleted"
    return f"updated at {row.updated_at}" if row.updated_at else "has the row, with no updated_at"


def _change(story: KeyStory) -> str:
    if not (change := story.change):
        return "no change has been seen"
    position = f"{change.topic}, partition {change.partition}, offset {change.offset}"
    return f"{position}, written {show_moment(change.at)}" if change.at else position


def _loader(story: KeyStory) -> str:
    if story.error:
        return f"rejected the row: {story.error}"
    if story.change and story.sink_offset is not None:
        passed = "has passed" if story.sink_offset > story.change.offset else "has not reached"
        return f"{passed} that change; its next offset is {story.sink_offset}"
    return f"its next offset is {story.sink_offset}"


def _warehouse(story: KeyStory) -> str:
    absent = story.state == "missing" or (story.state == "synced" and story.source and story.source.deleted)
    row = _row(story.warehouse, "no row" if absent else "nothing is known")
    return f"{story.warehouse_rows:,} rows; {row}" if (story.warehouse_rows or 0) > 1 else row
