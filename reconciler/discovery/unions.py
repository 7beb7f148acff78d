"""Builds the one table that is read on each side of a route: its members united, and its filters applied. No I/O."""

from msgspec.structs import replace

from reconciler.core.catalogue import Column, Kind, Part, Table
from reconciler.core.errors import ConfigError
from reconciler.core.protocols import Database
from reconciler.core.routes import Filtering
from reconciler.discovery.routes import Route, origin_of
from reconciler.discovery.sources import SourceTable


def source_table(route: Route, database: Database) -> Table | None:
    """It has the first member's name, and the columns that all members have."""
    described = [table.described for table in route.tables if table.described]
    if not described:
        return None
    origin = route.origin_column
    columns = tuple(column for column in _common_columns(described) if column.name != origin)
    numbers = {(member.server, member.schema, member.table): member.number for member in route.members}
    parts = tuple(part for table in route.tables for part in _parts(route, table, columns, numbers, database))
    first = described[0]
    if len(parts) == 1 and not origin and not parts[0].server and parts[0].name == first.name:
        return replace(first, where=parts[0].where, only=parts[0].only)
    for table in described:
        _refuse_other_key(route, first, table, columns)
    estimates = [table.estimated_rows for table in described if table.estimated_rows is not None]
    return replace(
        first,
        columns=(Column(origin, Kind.TEXT, nullable=False), *columns) if origin else columns,
        key=first.key if all(table.key == first.key for table in described) else (),
        estimated_rows=sum(estimates) if estimates else None,
        view=any(table.view for table in described),
        error=next((f"{table.name}: {table.error}" for table in described if table.error), None),
        parts=parts,
        origin=origin,
    )


def warehouse_table(route: Route, database: Database) -> Table | None:
    """It holds the rows that any member's filter lets through."""
    if route.warehouse is None:
        return None
    filters = [table.settings.where for table in route.tables]
    predicates = list(dict.fromkeys(where.warehouse or "" for where in filters))
    if not all(predicates) or (database.dialect and any(where.is_one_document for where in filters)):
        return route.warehouse
    if len(predicates) == 1:
        return _filtered(route, database, "warehouse", route.warehouse, predicates[0])
    either = (
        " OR ".join(f"({p}\n)" for p in predicates) if database.dialect else f'{{"$or": [{", ".join(predicates)}]}}'
    )
    return _filtered(route, database, "warehouse", route.warehouse, either)


def unshared_columns(route: Route, united: Table) -> list[str]:
    """Those that some member lacks, or has with another type."""
    names = {column.name for table in route.tables if table.described for column in table.described.columns}
    return sorted(names - {column.name for column in united.columns})


def _parts(
    route: Route,
    table: SourceTable,
    columns: tuple[Column, ...],
    numbers: dict[tuple[str, str, str], int],
    database: Database,
) -> list[Part]:
    """A table is read with its descendants in one statement, unless some of them do not belong to the route."""
    assert table.described is not None
    origin, predicate = origin_of(table), table.settings.where.source
    where = _filtered(route, database, "source", table.described, predicate).where if predicate else None
    common = {column.name: column for column in columns}
    own = tuple(column for column in table.described.columns if common.get(column.name, column) != column)
    one_by_one = bool(table.separated)
    read = {(t.schema, t.table) for t in (table, *table.descendants) if t.holds_rows} if one_by_one else None
    return [
        Part(numbers[table.server, *place], *place, origin[1] if origin else None, table.server, where, one_by_one, own)
        for place in (sorted(read) if read else [(table.schema, table.table)])
    ]


def _filtered(route: Route, database: Database, side: str, table: Table, predicate: str) -> Table:
    if not isinstance(database, Filtering):
        route.fail(f"the {side}'s connector cannot apply where; compare through a view instead")
        return table
    try:
        return database.filtered(table, predicate)
    except ConfigError as error:
        route.fail(f"the {side}'s filter does not parse: {error}; mend tables.{route.name}.where")
        return table


def _common_columns(tables: list[Table]) -> list[Column]:
    """Each as the member that keeps the most digits declares it. Any field can be read in a schemaless table."""
    declared: dict[str, list[Column]] = {}
    for table in tables:
        for column in table.columns:
            declared.setdefault(column.name, []).append(column)
    if tables[0].schemaless:
        return [alike[0] for alike in declared.values()]
    return [
        max(alike, key=lambda column: (column.scale or 0, column.length or 0, column.bits or 0))
        for alike in declared.values()
        if len(alike) == len(tables) and len(set(map(_read_as, alike))) == 1
    ]


def _read_as(column: Column) -> tuple[Kind, bool, bool]:
    """Columns that agree in this are read into one Arrow type, with one meaning."""
    return column.kind, column.zoned, column.unsigned and column.bits == 64


def _refuse_other_key(route: Route, first: Table, table: Table, columns: tuple[Column, ...]) -> None:
    if route.settings.key or route.tables[0].facts.key:
        return
    if table.key != first.key or not {*table.key} <= {route.origin_column, *(column.name for column in columns)}:
        route.fail(
            f"the tables that share the warehouse table {route.target[1]} differ in their primary key or its type, "
            f"such as {table.name}; set their key, or give each its own warehouse_table"
        )
