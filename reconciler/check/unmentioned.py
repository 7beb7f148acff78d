"""What the databases hold and no plan compares: schemas, tables and columns."""

from reconciler.compare.union import Connections
from reconciler.config import Pipeline
from reconciler.core.errors import DatabaseError
from reconciler.core.plan import Plan
from reconciler.core.protocols import Database
from reconciler.discovery.sources import Unwatched, watched_schemas

MAX_SCHEMAS_DESCRIBED = 50
"""Of those that are not watched, on each server. The rest are only named."""


def uncompared_columns(plan: Plan) -> list[str]:
    if plan.source is None or plan.error:
        return []
    read = {column.name for column in (*plan.source.key, plan.source.updated_at, *plan.source.compared) if column}
    # A document's field is compared with its parent.
    parents = tuple(f"{name}." for name in read) if plan.source.table.schemaless else ()
    return [c.name for c in plan.source.table.columns if c.name not in read and not c.name.startswith(parents)]


def unsampled_fields(plan: Plan) -> list[str]:
    if plan.source is None or not plan.source.table.schemaless or plan.error:
        return []
    return ["its fields come from a sample, and one outside it is compared only if compare_columns names it"]


def unwatched_schemas(pipeline: Pipeline, connections: Connections) -> list[Unwatched]:
    """Those that the source shows and `schema` leaves out, each with its tables. Raises DatabaseError."""
    assert pipeline.source is not None
    labels = [server.label if pipeline.source.others else "" for server in pipeline.source.servers]
    # Several sources may be databases of one server, which then see each other.
    watched = {schema for label in labels for schema in watched_schemas(pipeline, connections.to(label))}
    found = []
    for label in labels:
        database = connections.to(label)
        for index, schema in enumerate(sorted(set(database.schemas()) - watched)):
            held = _tables_of(database, schema) if index < MAX_SCHEMAS_DESCRIBED else "its tables were not listed"
            if held:
                found.append(Unwatched(f"{label}/{schema}" if label else schema, f"{held}; add it to schema"))
    return found


def _tables_of(database: Database, schema: str) -> str:
    """Empty for a schema that has none."""
    try:
        names = [table.name for table in database.describe(schema)]
    except DatabaseError:
        return "its tables cannot be listed"
    return f"it holds {', '.join(names)}" if names else ""
