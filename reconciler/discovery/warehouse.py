"""Finds each route's table in the warehouse."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from reconciler.core.catalogue import Table
from reconciler.core.protocols import Database
from reconciler.core.routes import Inheriting
from reconciler.discovery.routes import Route


def find_tables(warehouse: Database, routes: list[Route]) -> None:
    """Raises DatabaseError, and then changes no route."""
    wanted: defaultdict[str, set[str]] = defaultdict(set)
    for route in routes:
        wanted[route.target[0]].add(route.target[1])
    alike: defaultdict[tuple[str, str], list[Table]] = defaultdict(list)
    for schema, names in wanted.items():
        for described in warehouse.describe(schema, names):
            alike[schema, described.name.casefold()].append(described)
    inherits = isinstance(warehouse, Inheriting) and warehouse.descendants()
    for route in routes:
        schema, name = route.target
        candidates = alike[schema, name.casefold()]
        route.warehouse = next((t for t in candidates if t.name == name or len(candidates) == 1), None)
        if route.warehouse is None:
            route.fail(
                f"the warehouse shows no table {schema}.{name}; create it or grant SELECT on it, "
                "set warehouse_table, or add the table to exclude"
            )
    places = {route.target: (route.warehouse.schema, route.warehouse.name) for route in routes if route.warehouse}
    users = Counter(places.values())
    # A parent is read alone if its child is another route's table.
    parents = {
        (d.parent_schema, d.parent_name) for d in inherits or () if not d.is_partition and users[d.schema, d.name]
    }
    for route in routes:
        if (table := route.warehouse) and (table.schema, table.name) in parents:
            route.warehouse = replace(table, only=True)
        if table and users[table.schema, table.name] > 1:
            route.fail(
                f"another table's warehouse_table also finds {table.schema}.{table.name}, in another case; "
                "spell both alike to merge them, or give each its own"
            )


def recall_tables(routes: list[Route]) -> None:
    """For a warehouse that does not answer, the previous plans' tables stand in."""
    for route in routes:
        if previous := route.previous:
            route.warehouse = replace(previous.warehouse.table, where=None) if previous.warehouse else None
            if previous.error:
                route.fail(previous.error)
