"""Joins what both databases hold now with what the ledger knows of a key."""

from msgspec.structs import replace

from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.versions import same, show
from reconciler.lookup.columns import ColumnValues
from reconciler.lookup.live import LiveRead
from reconciler.status.types import KeyStory, RowState
from reconciler.status.verdicts import FINDING_STATES
from reconciler.verdict.differences import Sides, agree, state_of
from reconciler.verdict.observations import RowImage
from reconciler.verdict.records import STATES


def live_story(plan: Plan, recorded: KeyStory | None, read: LiveRead) -> KeyStory:
    """One read is no verdict, since the row may be on its way. A difference that the ledger lacks is a suspect."""
    reading = read.reading
    source, warehouse = reading.source or RowImage(), reading.warehouse or RowImage()
    story = recorded or KeyStory(table=plan.name, key=keys.decode(reading.key), state="synced", cause=None, since=None)
    if agree(plan, Sides(reading, source, warehouse)):
        story = replace(story, state="synced", cause=None, since=None, error=None, suspect=False)
    elif story.state != "in_flight":
        state = STATES[state_of(plan, source, warehouse)]
        story = replace(story, state=state, suspect=story.state not in FINDING_STATES)
    columns = read.columns
    if plan.updated_at:
        differs = not same(source.version, warehouse.version, plan.unit_us) if source.rows and warehouse.rows else None
        columns = [ColumnValues(plan.updated_at.name, differs, _versions(source), _versions(warehouse)), *columns]
    return replace(
        story,
        live=True,
        recorded_state=recorded.state if recorded else None,
        out_of_scope=reading.out_of_scope or (plan.ignore_deletes and warehouse.rows > source.rows == 0),
        source=RowState(show(source.version)) if source.rows else None,
        warehouse=RowState(show(warehouse.version)) if warehouse.rows else None,
        differing_columns=list(reading.differing),
        warehouse_rows=warehouse.rows,
        read_at=show(reading.at),
        columns=columns if source.rows or warehouse.rows else [],
    )


def _versions(image: RowImage) -> list[str | None]:
    return [show(image.version)] if image.rows else []
