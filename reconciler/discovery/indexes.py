"""Finds the keys that no index serves. Each look-up of such a table reads all of it."""

from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from functools import cache

from msgspec.structs import replace

from reconciler.compare.union import Connections
from reconciler.config import Pipeline
from reconciler.config.connections import Connection
from reconciler.core.errors import DatabaseError
from reconciler.core.hints import Indexed
from reconciler.core.plan import UNINDEXED_SHARE, Plan, Side


def with_index_advice(pipeline: Pipeline, plans: list[Plan]) -> list[Plan]:
    """Blocks, and costs nothing where each key begins with its table's primary key."""
    sides = {"warehouse": pipeline.warehouse, "source": pipeline.source}
    advice = [_advice(name, connection, plans) for name, connection in sides.items() if connection]
    return [replace(plan, unindexed=tuple(a[plan.name] for a in advice if plan.name in a)) for plan in plans]


def _advice(which: str, connection: Connection, plans: list[Plan]) -> dict[str, str]:
    sides: dict[str, Side] = {plan.name: side for plan in plans if (side := getattr(plan, which)) and side.key}
    in_doubt = {name: side for name, side in sides.items() if not _is_served(side, side.table.key[:1])}
    advice = {}
    # A database that does not answer is reported by the rest of discovery.
    with closing(Connections(connection.address)) as connections, suppress(DatabaseError):

        @cache
        def indexed(server: str, schema: str) -> Mapping[str, Collection[str]]:
            database = connections.to(server)
            return database.indexed_columns(schema) if isinstance(database, Indexed) else {}

        for name, side in in_doubt.items():
            whole = side.table
            for server, table in [(part.server, whole.part(part)) for part in whole.parts] or [("", whole)]:
                first_columns, database = indexed(server, table.schema).get(table.name), connections.to(server)
                if first_columns is not None and isinstance(database, Indexed) and not _is_served(side, first_columns):
                    statement = database.index_statement(table, [c for c in side.key if c.name != whole.origin])
                    advice[name] = (
                        f"no index serves the key in the {which}, so each look-up reads the whole table, and look-ups "
                        f"are slowed to {UNINDEXED_SHARE:.0%} of the time; add one: {statement}"
                    )
    return advice


def _is_served(side: Side, first_columns: Collection[str]) -> bool:
    return any(column.name in first_columns for column in side.key)
