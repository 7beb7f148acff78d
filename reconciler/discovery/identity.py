"""Which earlier plan a route continues, so that the ledger keeps its findings and mutes. No I/O.

A plan's id changes only when its keys or its versions can no longer be compared with those in the ledger.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from hashlib import blake2b

from msgspec.structs import replace

from reconciler.core.catalogue import Column, Table
from reconciler.core.plan import Plan
from reconciler.core.routes import MAX_MEMBER_NUMBER, Member
from reconciler.discovery.routes import Route
from reconciler.discovery.sources import Listing


def find_previous(routes: list[Route], previous: Collection[Plan], listing: Listing) -> None:
    """By name, and then by what a rename leaves alone: the warehouse table, or else the source's columns."""
    left = {plan.table: plan for plan in previous}
    present = {table.place for table in listing.everything()}

    def pair(of_route: Callable[[Route], Hashable], of_plan: Callable[[Plan], Hashable]) -> None:
        """Pairs a route and a plan that have a sign which no other has. None is no sign."""
        signs: defaultdict[Hashable, tuple[list[Route], list[Plan]]] = defaultdict(lambda: ([], []))
        for route in routes:
            if route.previous is None:
                signs[of_route(route)][0].append(route)
        for plan in left.values():
            signs[of_plan(plan)][1].append(plan)
        for sign, (new, old) in signs.items():
            if sign is not None and len(new) == len(old) == 1:
                new[0].previous = left.pop(old[0].table)

    def shape_if_gone(plan: Plan) -> Hashable:
        gone = not any((member.server, member.schema, member.table) in present for member in plan.members)
        return _shape(plan.source.table) if plan.source and gone else None

    pair(lambda route: route.name if route.tables else None, lambda plan: plan.table)
    pair(lambda route: _place(route.warehouse), lambda plan: _place(plan.warehouse.table if plan.warehouse else None))
    pair(lambda route: _shape(route.tables[0].described) if route.tables else None, shape_if_gone)
    pair(lambda route: route.name, lambda plan: plan.table)


def number_members(route: Route) -> None:
    """The ledger holds offsets by number, so none may serve two topics."""
    previous = route.previous
    if previous and previous.last_member_number + len(route.members) > MAX_MEMBER_NUMBER:
        previous = route.previous = None
    known = {_stream_of(member): member.number for member in previous.members} if previous else {}
    last = previous.last_member_number if previous else -1
    for index, member in enumerate(route.members):
        if (number := known.get(_stream_of(member))) is None:
            number = last = last + 1
        route.members[index] = replace(member, number=number)
    route.last_member_number = max(last, 0)


def identified(plan: Plan, previous: Plan | None, fresh_id: str, taken: set[str]) -> Plan:
    """`fresh_id` comes from the source's side alone. `taken` holds the ids that a new route may not have."""
    if previous and plan.error and (previous.key or not previous.error):
        # It may be gone only for a moment, so all that was known of it stays until it can be judged again.
        return _with_id(replace(previous, table=plan.table, error=plan.error), previous.id)
    if previous and _continues(plan, previous):
        return _with_id(plan, previous.id)
    while fresh_id in taken:
        fresh_id = blake2b(fresh_id.encode(), digest_size=6).hexdigest()
    taken.add(fresh_id)
    return _with_id(plan, fresh_id)


def _with_id(plan: Plan, wanted: str) -> Plan:
    return plan if plan.id == wanted else replace(plan, kept_id=wanted)


def _continues(plan: Plan, previous: Plan) -> bool:
    if len(plan.key) != len(previous.key):
        return False
    for new, old in zip(plan.key, previous.key, strict=True):
        if (new.kind, new.padded, new.scale) != (old.kind, old.padded, old.scale) or not _same(
            plan, new, previous, old
        ):
            return False
    if plan.updated_at and previous.updated_at:
        return _same(plan, plan.updated_at, previous, previous.updated_at)
    # Versions of the other sort are harmless where both databases are read before each verdict.
    return plan.updated_at == previous.updated_at or bool(plan.source and (plan.lookups or not plan.topic))


def _same(plan: Plan, new: Column, previous: Plan, old: Column) -> bool:
    """One column, though perhaps renamed: its old name has gone from the source, and its new one has come."""
    if new.name == old.name or plan.source is None or previous.source is None:
        return new.name == old.name
    return plan.source.table.column(old.name) is None and previous.source.table.column(new.name) is None


def _stream_of(member: Member) -> Hashable:
    return (member.server, member.schema, member.table, member.topic)


def _place(table: Table | None) -> Hashable:
    return table and (table.schema, table.name)


def _shape(table: Table | None) -> Hashable:
    return table and (table.key, tuple((column.name, column.declared) for column in table.columns))
