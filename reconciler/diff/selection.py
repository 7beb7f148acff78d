"""From what the user asked for to what is read and compared on each side."""

import glob
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from reconciler.config.loaders import PRESETS
from reconciler.config.settings import Loader, is_glob
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import ConfigError
from reconciler.core.plan import Side
from reconciler.core.versions import UNITS
from reconciler.discovery import columns
from reconciler.discovery.loaders import fitted, without_history
from reconciler.spelling import nearest


class SideFlags(Struct, frozen=True):
    window_column: str | None = None
    latest_by: str | None = None
    loader: str | None = None


class Request(Struct, frozen=True, kw_only=True):
    key: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    since_us: int | None = None
    until_us: int | None = None
    precision: str | None = None
    both: SideFlags = SideFlags()
    old: SideFlags = SideFlags()
    new: SideFlags = SideFlags()


class Start(Struct, frozen=True):
    """One side as the arguments or the config give it, before the flags."""

    address: Address
    side: Side
    loader_columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    """By the config."""
    renamed: Mapping[str, str] = {}
    """The other side's names, by this side's in lower case."""
    altered: Mapping[str, str] = {}
    """The columns that cannot be compared, each with the reason."""


class Selection(Struct, frozen=True, kw_only=True):
    """Each side's `scope` is the time of its window and its chart, and its `updated_at` tells how fresh a row is."""

    old_address: Address
    new_address: Address
    old: Side
    new: Side
    since_us: int | None = None
    until_us: int | None = None
    precision: str | None = None
    ignored: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """The ignored columns that hold old's data."""
    unchecked: Mapping[str, str] = {}
    """Those that could differ unseen and that the config does not leave out, each with the reason."""
    only_in_old: tuple[str, ...] = ()
    only_in_new: tuple[str, ...] = ()
    deletes_ignored: bool = False
    """Keys that only new has are left out."""

    @property
    def key_types(self) -> tuple[Column, ...]:
        """Old's, except that text which new holds as a UUID has lost its case and its dashes on the way."""
        pairs = zip(self.old.key, self.new.key, strict=True)
        return tuple(new if (old.kind, new.kind) == (Kind.TEXT, Kind.UUID) else old for old, new in pairs)

    @property
    def has_window(self) -> bool:
        return self.since_us is not None or self.until_us is not None

    @property
    def precision_us(self) -> int:
        return UNITS[self.precision or "us"]


def select(old: Start, new: Start, request: Request, keyless: bool = False) -> Selection:
    """With `keyless`, sides that have no key are compared as bags, and not refused."""
    old, new = _flagged(old, "old", request.old, request), _flagged(new, "new", _renamed(request, old.renamed), request)
    if request.both.latest_by and not (old.side.latest_by or new.side.latest_by):
        _column(new.side.table, request.both.latest_by, "new", "--latest-by")
    old_side, new_side = _keyed(old.side, new.side, request.key, old.renamed, keyless)
    _check_patterns(request, old_side.table, new_side.table)
    loaders = (*old.loader_columns, *new.loader_columns)
    left_out = (*request.ignore, *old.ignore, *loaders, *map(glob.escape, old.altered))
    old_values, new_values = _values(old_side, request), _values(new_side, request)
    old_wanted, new_wanted = (columns.chosen(v, request.columns or ("*",), left_out) for v in (old_values, new_values))
    pairs = _pairs(old_wanted, new_side, old.renamed)
    if not pairs and request.columns:
        raise ConfigError("--columns leaves no column that both sides have; rename one side's in a query")
    if not pairs and not old_side.key:
        raise ConfigError("the sides have no key and share no column, so no row can be compared")
    old_side, new_side = _dated(
        replace(old_side, compared=tuple(pairs)), replace(new_side, compared=tuple(pairs.values()))
    )
    ignored = [c for c in old_values if c not in old_wanted]
    data = columns.chosen(ignored, ("*",), loaders)
    flagged = _pairs(columns.chosen(data, ("*",), old.ignore), new_side, old.renamed)
    altered = columns.chosen((Column(name, Kind.TEXT) for name in old.altered), ("*",), old.ignore)
    unchecked = {c.name: "was left out" for c in flagged} | {c.name: old.altered[c.name] for c in altered}
    twins = {*pairs.values(), *_pairs(ignored, new_side, old.renamed).values()}
    ignored += [c for c in new_values if c not in new_wanted and c not in twins]
    return Selection(
        old_address=old.address,
        new_address=new.address,
        old=old_side,
        new=new_side,
        since_us=request.since_us,
        until_us=request.until_us,
        precision=request.precision,
        ignored=tuple(column.name for column in ignored),
        left_out=tuple(column.name for column in data),
        unchecked=unchecked,
        only_in_old=_lone(old_wanted, old_side),
        only_in_new=_lone((column for column in new_wanted if column not in twins), new_side),
    )


def filter_of(table: Table) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, (table.where, *(part.where for part in table.parts))))) or None


def _renamed(request: Request, names: Mapping[str, str]) -> SideFlags:
    """New's flags. A window column for both sides goes by old's name."""
    shared = names.get((request.both.window_column or "").casefold())
    return replace(request.new, window_column=request.new.window_column or shared)


def _flagged(start: Start, name: str, own: SideFlags, request: Request) -> Start:
    """A preset's columns, and a `--latest-by` for both sides, are used where the table has them."""
    side, table, ignore = start.side, start.side.table, start.loader_columns
    if loader := own.loader or request.both.loader:
        if loader.lower() not in PRESETS:
            raise ConfigError(f"unknown loader {loader!r}; {nearest(loader, PRESETS)}")
        preset = fitted(Loader.model_validate(loader), table)
        roles = {role: table.column(getattr(preset, role) or "") for role in ("latest_by", "deleted_when")}
        side = replace(side, **{role: column for role, column in roles.items() if column})
        side = replace(side, table=without_history(preset, table, start.address))
        ignore += preset.ignore
    if own.latest_by:
        side = replace(side, latest_by=_column(table, own.latest_by, name, f"--{name}-latest-by"))
    elif request.both.latest_by:
        side = replace(side, latest_by=table.column(request.both.latest_by) or side.latest_by)
    return replace(start, side=replace(side, scope=_window_column(side, name, own, request)), loader_columns=ignore)


def _window_column(side: Side, name: str, own: SideFlags, request: Request) -> Column | None:
    wanted = own.window_column or request.both.window_column
    if request.since_us is None and request.until_us is None:
        if wanted:
            raise ConfigError("a window column needs a window; add --since or --until")
        return None
    flag = f"--{name}-window-column" if own.window_column else "--window-column"
    column = _column(side.table, wanted, name, flag) if wanted else _updated_at(side)
    if column is None:
        raise ConfigError(f"the {name} side has no updated_at column to take the window on; add --window-column")
    if not columns.holds_time(column):
        raise ConfigError(f"{flag}: {column.name} is of type {column.declared}, which holds no date; name another")
    return _as_time(column)


def _keyed(old: Side, new: Side, names: Sequence[str], renamed: Mapping[str, str], keyless: bool) -> tuple[Side, Side]:
    if not names and (keyless or (old.key and new.key)):
        return old, new
    if not (names := names or old.table.key or new.table.key):
        raise ConfigError("neither side has a primary key; name the columns that identify a row with --key")

    def key(side: Side, which: str) -> tuple[Column, ...]:
        own = names if which == "old" else [renamed.get(name.casefold(), name) for name in names]
        found = (_column(side.table, name, which, "--key") for name in own)
        return tuple(dict.fromkeys(Column(c.name, Kind.ANY) if c.kind is Kind.DOCUMENT else c for c in found))

    return replace(old, key=key(old, "old")), replace(new, key=key(new, "new"))


def _values(side: Side, request: Request) -> list[Column]:
    """A sample of documents can miss a field that `--columns` names."""
    table, keys = side.table, {column.name for column in side.key}
    unseen = [name for name in request.columns if table.schemaless and not is_glob(name) and not table.column(name)]
    return [c for c in (*table.columns, *(Column(name, Kind.DOCUMENT) for name in unseen)) if c.name not in keys]


def _pairs(wanted: Iterable[Column], new: Side, renamed: Mapping[str, str]) -> dict[Column, Column]:
    """A column of new's that the column map names, or that has a namesake in old, is no other's twin."""
    mapped = {columns.twin(name, new.table) for name in renamed.values()}
    found = {c: columns.twin(renamed.get(c.name.casefold(), c.name), new.table) for c in wanted}
    twins = {c: twin for c, twin in found.items() if twin and (twin not in mapped or c.name.casefold() in renamed)}
    claims = Counter(twin.name for twin in (*twins.values(), *new.key))
    return {
        c: twin for c, twin in twins.items() if claims[twin.name] == 1 or (c.name == twin.name and twin not in new.key)
    }


def _lone(wanted: Iterable[Column], side: Side) -> tuple[str, ...]:
    used = {column.name for column in (*side.compared, side.latest_by, side.deleted_when) if column}
    # A document's field is compared within its parent, or by its children.
    nested = used if side.table.schemaless else ()
    return tuple(c.name for c in wanted if c.name not in used and not columns.is_held_nested(c.name, nested))


def _dated(old: Side, new: Side) -> tuple[Side, Side]:
    """Any time will do for the chart. Freshness is judged only by one that grows as rows are written."""
    written = [(_updated_at(old), _updated_at(new)), (_created_at(old), _created_at(new))]
    versions = next((pair for pair in written if all(pair)), (None, None))
    pairs = list(zip(old.compared, new.compared, strict=True))
    moments = (pair for kind in (Kind.TIMESTAMP, Kind.DATE) for pair in pairs if pair[0].kind is pair[1].kind is kind)
    charted = versions if all(versions) else next(moments, versions)
    return (
        replace(old, updated_at=versions[0], scope=old.scope or charted[0]),
        replace(new, updated_at=versions[1], scope=new.scope or charted[1]),
    )


def _updated_at(side: Side) -> Column | None:
    column = side.updated_at or columns.usual_updated_at(side.table)
    return column and _as_time(column)


def _created_at(side: Side) -> Column | None:
    column = columns.twin("created_at", replace(side.table, schemaless=False))
    return _as_time(column) if column and columns.holds_time(column) else None


def _as_time(column: Column) -> Column:
    return columns.as_time(column.name) if column.kind is Kind.DOCUMENT else column


def _column(table: Table, name: str, side: str, flag: str) -> Column:
    """A field that no sampled document has is taken for a slip, as it would match every row or none."""
    if column := columns.twin(name, replace(table, schemaless=not table.columns)):
        return column
    where = f"the {side} query" if table.query else f"the {side} table {table.name}"
    raise ConfigError(f"{flag}: {where} has no column {name!r}; {nearest(name, [c.name for c in table.columns])}")


def _check_patterns(request: Request, old: Table, new: Table) -> None:
    """A glob in `--ignore` may match nothing, as one command often serves many tables."""
    patterns = [("--columns", pattern) for pattern in request.columns]
    patterns += [("--ignore", pattern) for pattern in request.ignore if not is_glob(pattern)]
    known = (*old.columns, *new.columns)
    for flag, pattern in patterns:
        if not columns.chosen(known, (pattern,), ()):
            hint = nearest(pattern, {column.name for column in known})
            raise ConfigError(f"{flag}: neither side has a column {pattern!r}; {hint}")
