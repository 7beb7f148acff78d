"""Tables and columns, as a database declares them."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace


class Kind(StrEnum):
    """A column's logical type. Each comment gives the Arrow type in which a connector returns it."""

    INT = "int"  # int64; uint64 if unsigned with 64 bits. Anything wider is a DECIMAL.
    DECIMAL = "decimal"  # string: plain digits, with no exponent
    FLOAT = "float"  # float64; a 32-bit value is widened exactly, not through its printed form
    BOOL = "bool"  # bool
    TEXT = "text"  # string; also the printed form of any type that has no kind of its own
    BINARY = "binary"  # binary
    UUID = "uuid"  # string, canonical
    DATE = "date"  # date32
    TIME = "time"  # int64: microseconds after midnight
    TIMESTAMP = "timestamp"  # timestamp[us] with no zone: UTC if the column is zoned, else its wall clock
    JSON = "json"  # string: JSON text
    ARRAY = "array"  # string: a JSON array
    DOCUMENT = "document"  # string: a schemaless field's value as relaxed Extended JSON; null if null or absent
    ANY = "any"  # string: the shown form of a key part whose every value has its own type, such as `_id`


class Form(StrEnum):
    """What a TEXT column holds, where that has several spellings. `forms.canonical` gives each value one."""

    ADDRESS = "address"  # 192.0.2.7/24, and 192.0.2.7 for a single host
    BITS = "bits"  # 0101, which equals the number 5
    COORDINATES = "coordinates"  # <(0,0),1.5>
    GEOMETRY = "geometry"  # SRID=3857;POINT(3 4)
    HSTORE = "hstore"  # {"hue":"red"}
    INTERVAL = "interval"  # 26:00:00
    ZONED_RANGE = "zoned_range"  # ["2024-01-01 08:00:00+00",)
    ZONED_TIME = "zoned_time"  # 02:15:10.5Z


# What a connector returns for dates that no calendar has. `calendar.read_days` numbers the others, such as 1987-06-00.
ZERO_DATE_DAYS = -719_528
ZERO_DATE_US = ZERO_DATE_DAYS * 86_400_000_000
INFINITY_DAYS = 2**31 - 1
INFINITY_US = 2**63 - 1


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Kind
    declared: str = ""
    """The database's own spelling in lower case, such as `datetime(3)` or `bigint unsigned`."""
    bits: int | None = None
    """Of an INT or a FLOAT."""
    unsigned: bool = False
    length: int | None = None
    """Characters of a TEXT, bytes of a BINARY, digits of a DECIMAL."""
    padded: bool = False
    """Values are filled up to `length`: CHAR(n) with spaces, BINARY(n) with zero bytes."""
    scale: int | None = None
    """Digits after the point of a DECIMAL, a TIME or a TIMESTAMP; None if unconstrained."""
    zoned: bool = False
    """A TIMESTAMP that is an instant, not a wall clock."""
    nullable: bool = True
    default: str | None = None
    """A literal default, unquoted. None for an expression."""
    form: Form | None = None
    path: tuple[str, ...] = ()
    """The steps to a schemaless table's field, if one of their names holds a dot or starts with `$`."""
    key_zones: tuple[str, str] | None = None
    """Of a warehouse's TIMESTAMP key that a loader has converted: the zone of the source's values, and its own."""


class Part(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One of the tables that are read as one. Fields are stored: append, and never reorder."""

    member: int
    """The number of the route's member."""
    schema: str
    name: str
    origin: str | None = None
    server: str = ""
    """Which of several sources holds it."""
    where: str | None = None
    only: bool = False
    columns: tuple[Column, ...] = ()
    """Those that it declares otherwise than the union does, such as `int` for `bigint`."""


class Table(Struct, frozen=True, omit_defaults=True):
    schema: str
    name: str
    columns: tuple[Column, ...] = ()
    key: tuple[str, ...] = ()
    """The primary key, in its own order. Failing that, a unique index whose columns cannot be NULL."""
    estimated_rows: int | None = None
    schemaless: bool = False
    """`columns` is a sample. Any dotted path can be read, as a DOCUMENT or as a TIMESTAMP."""
    view: bool = False
    query: str | None = None
    """Set if this is the result of a user's query."""
    error: str | None = None
    """Why the table cannot be read."""
    where: str | None = None
    """Only these rows are read. It is set by the connector's own `Filtering.filtered`, and by nothing else."""
    only: bool = False
    """The rows of tables that inherit from this one are not read."""
    parts: tuple[Part, ...] = ()
    """Set if this is the union of several tables. A connector is given only the parts, one at a time."""
    origin: str | None = None
    """The name of a union's column that no part holds, and whose value is the part's `origin`."""
    staleness_us: int = 0
    """A read may show the table as it was this long ago, as under BigQuery's `max_staleness`."""
    replica_identity: tuple[str, ...] = ()
    """If set, the log names a deleted row by these columns alone, even if they are not the key."""
    unlogged: tuple[str, ...] = ()
    """The columns whose large values the log leaves out of an update that does not change them."""

    def part(self, part: Part) -> "Table":
        """One of a union's parts, as its connector reads it."""
        own = {column.name: column for column in part.columns}
        return replace(
            self,
            schema=part.schema,
            name=part.name,
            columns=tuple(own.get(column.name, column) for column in self.columns if column.name != self.origin),
            estimated_rows=self.estimated_rows and self.estimated_rows // len(self.parts),
            where=part.where,
            only=part.only,
            parts=(),
            origin=None,
        )

    def column(self, name: str) -> Column | None:
        """The column of that name or, as loaders fold case, the only one that differs from it in case alone."""
        alike = [column for column in self.columns if column.name.casefold() == name.casefold()]
        if len(alike) == 1:
            return alike[0]
        return next((column for column in alike if column.name == name), None)
