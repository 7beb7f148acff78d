"""Which of a route's members holds a row. It takes a read of its own, so it is asked for few keys."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from reconciler.compare.union import Connections, UnionDatabase
from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.routes import Member, NamingHolders
from reconciler.sweep.balance import keys_in

if TYPE_CHECKING:
    import pyarrow as pa


def holders_of(plan: Plan, connections: Connections, wanted: Collection[keys.Key]) -> Iterator[tuple[keys.Key, Member]]:
    """A key comes once for each member that has it. Raises DatabaseError."""
    assert plan.source is not None
    for member, batch in _rows_by_member(plan, connections, wanted):
        for key in keys_in(plan, plan.source, [batch]):
            if member and key in wanted:
                yield key, member


def _rows_by_member(
    plan: Plan, connections: Connections, wanted: Collection[keys.Key]
) -> Iterator[tuple[Member | None, "pa.RecordBatch"]]:
    """None for a partition that discovery has yet to find."""
    assert plan.source is not None
    database, table, key = connections.of(plan.source), plan.source.table, plan.source.key
    if not (values := keys.stored_keys(wanted, plan.key, key)):
        return
    if isinstance(database, UnionDatabase):
        for part, batch in database.fetch_by_part(table, key, key, values):
            yield plan.numbered.get(part.member), batch
    elif isinstance(database, NamingHolders):
        members = {(member.schema, member.table): member for member in plan.members}
        for place, batch in database.fetch_by_holder(table, key, values):
            yield members.get(place), batch
