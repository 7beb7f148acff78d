"""One key's story in words: what is known of it, what that means, and what to do next."""

from reconciler.status.advice import Advice, advise
from reconciler.status.commands import DEFAULT_URL, command
from reconciler.status.types import KeyStory, RowState, StuckKey
from reconciler.status.verdicts import FINDING_STATES, show_key, show_moment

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


def note(stuck: StuckKey) -> str:
    """What a list of keys has room for."""
    notes = [f"from {stuck.member}"] if stuck.member else []
    if stuck.error:
        notes.append(f"rejected: {stuck.error}")
    if stuck.muted_until:
        notes.append(f"muted until {show_moment(stuck.muted_until)}: {stuck.mute_reason}")
    return "; ".join(notes)


def facts(story: KeyStory) -> list[tuple[str, str]]:
    """In the order in which a row travels."""
    found = [("Since", show_moment(story.since))] if story.since else []
    found += [("Member", story.member)] if story.member else []
    found += [("Source", _row(story.source, "no row" if story.live else "nothing is known")), ("Topic", _change(story))]
    if story.error or story.sink_offset is not None:
        found.append(("Loader", _loader(story)))
    found.append(("Warehouse", _warehouse(story)))
    if story.differing_columns:
        found.append(("Differs in", ", ".join(story.differing_columns)))
    if any(column.source is None for column in story.columns):
        found.append(("Values", "are hidden, unless the table's show_values setting names their columns"))
    if story.cause:
        found.append(("Cause", f"{story.cause}. {CAUSES.get(story.cause, '')}"))
    if story.read_at:
        found.append(("Last read", show_moment(story.read_at)))
    elif story.state in FINDING_STATES:
        found.append(("Last read", "never; this rests on acknowledgements"))
    if story.muted_until:
        found.append(("Muted", f"until {show_moment(story.muted_until)}: {story.mute_reason}"))
    return found


def headline(story: KeyStory) -> tuple[str, str]:
    """The key's state in a word, and what that means."""
    if story.suspect and story.state != "in_flight":
        seen = f"{STATES[story.state]} " if story.live else "A read showed a difference. "
        if story.live and story.recorded_state in (None, "synced"):
            return "being confirmed", f"{seen}It may be on its way, so it is no finding until a sweep confirms it."
        return "being confirmed", f"{seen}It may be on its way, so it will be read again before it counts."
    if not (story.live and story.state == "synced"):
        return story.state, STATES.get(story.state, "")
    if story.out_of_scope:
        return "not compared", "The config leaves this row out, by scope or by deletes: ignore."
    if story.recorded_state in FINDING_STATES:
        return "synced", f"The row has healed. It counts as {story.recorded_state} until the daemon reads it again."
    if not story.source:
        ever = "It was deleted." if story.change else "It was deleted or never existed, or the key is mistyped."
        return "no such row", f"Neither database holds this key. {ever}"
    compared = "in every compared column" if any(c.differs is False for c in story.columns) else "as far as is compared"
    return "synced", f"Both databases hold this row now, and they agree {compared}."


def side_by_side(story: KeyStory) -> list[tuple[str, str, str, str]]:
    """Of a live read: each column's name, its two values, and whether they differ."""
    comparisons = {True: "differs", False: "same", None: "not compared"}
    return [
        (
            column.name,
            _values(column.source, "hidden") if story.source else "no row",
            _values(column.warehouse, "no column" if column.source is not None else "hidden")
            if story.warehouse
            else "no row",
            comparisons[column.differs] if story.source and story.warehouse else "",
        )
        for column in story.columns
    ]


def next_step(story: KeyStory, url: str = DEFAULT_URL) -> Advice:
    recheck = command("recheck", story.table, "--wait", url=url)
    if story.state == "in_flight":
        return Advice("Wait: the change is not overdue.")
    if story.state == "synced":
        if story.recorded_state in FINDING_STATES:
            return Advice("Nothing to mend. To have the counts follow now:", recheck)
        return Advice("Nothing to do.")
    if story.suspect:
        return Advice("Change nothing yet. For a verdict, wait or sweep the table:", recheck)
    if story.state == "unverified":
        return Advice("Have both databases read. That needs a source and a warehouse.", recheck)
    return advise(story.table, [story.state], story.cause, bool(story.error), url)


def _values(values: list[str | None] | None, otherwise: str) -> str:
    return f"({otherwise})" if values is None else " | ".join(show_key([value]) for value in values)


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
    deleted = story.state == "synced" and story.source and story.source.deleted
    absent = story.read_at or story.state == "missing" or deleted
    row = _row(story.warehouse, "no row" if absent else "nothing is known")
    return f"{story.warehouse_rows:,} rows; {row}" if (story.warehouse_rows or 0) > 1 else row
