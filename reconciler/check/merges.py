"""Finds source tables whose rows cannot be told apart in the warehouse table that they share."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.compare.union import Connections
from reconciler.config import Config
from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.lookup.holders import holders_of
from reconciler.sweep.balance import keys_in

SAMPLED_PARTS = 20
SAMPLED_KEYS = 100
"""From each end of a part's first batch."""


def colliding_keys(plan: Plan, connections: Connections) -> str | None:
    """Looks for a sample of some members' keys in all the others. Raises DatabaseError."""
    if plan.source is None or not plan.key:
        return None
    side, parts = plan.source, plan.source.table.parts
    if len({part.origin for part in parts}) == len(parts):
        return None
    sample: set[keys.Key] = set()
    for part in parts[:: -(-len(parts) // SAMPLED_PARTS)]:
        batches = connections.of(side).scan(replace(side.table, parts=(part,)), side.key)
        if first := next((batch for batch in batches if batch.num_rows), None):
            sample |= keys_in(plan, side, [first[:SAMPLED_KEYS], first[-SAMPLED_KEYS:]])
    holders: defaultdict[keys.Key, set[str]] = defaultdict(set)
    for key, member in holders_of(plan, connections, sample):
        holders[key].add(member.name)
    if not (shared := [key for key, names in holders.items() if len(names) > 1]):
        return None
    key = min(shared)
    fix = (
        "give each its own origin value"
        if side.table.origin
        else "set origin to the warehouse's column that tells them apart"
    )
    return (
        f"{' and '.join(sorted(holders[key])[:2])} share a warehouse table, and both have the key "
        f"({', '.join(map(str, keys.decode(key)))}); {fix}, or give each its own warehouse_table"
    )


def shared_targets(config: Config, plans: list[Plan]) -> Iterator[tuple[Plan, str]]:
    """Two pipelines that load one table from different sources would each call the other's rows extra."""
    loaders: defaultdict[tuple[str, ...], dict[object, Plan]] = defaultdict(dict)
    for plan in plans:
        pipeline = config.pipelines[plan.pipeline]
        if pipeline.source and pipeline.warehouse and plan.source and plan.warehouse:
            held, own = plan.warehouse.table, plan.source.table
            target = (pipeline.warehouse.address.place, held.schema, held.name)
            loaders[target][pipeline.source.address.place, own.schema, own.name, own.where] = plan
    for (_, schema, name), by_source in loaders.items():
        for plan in by_source.values() if len(by_source) > 1 else ():
            if plan.warehouse and not plan.warehouse.table.where and not plan.ignore_deletes:
                other = next(other for other in by_source.values() if other is not plan)
                yield (
                    plan,
                    (
                        f"{other.name} also loads {schema}.{name}, and its rows would be called extra; "
                        "list both sources in one pipeline, or give each a where that picks its rows in the warehouse"
                    ),
                )
