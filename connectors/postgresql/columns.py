"""PostgreSQL's column types: the kind of each, and the expression that prints it without loss."""

import json
import re
from typing import Any

from connectors.sql.database import literal_default, sized
from reconciler.core.catalogue import Column, Form, Kind

_BITS = {"smallint": 16, "integer": 32, "bigint": 64, "real": 32, "double precision": 64}
_KINDS = {
    **dict.fromkeys(["smallint", "integer", "bigint"], Kind.INT),
    **dict.fromkeys(["real", "double precision"], Kind.FLOAT),
    **dict.fromkeys(["numeric", "money"], Kind.DECIMAL),
    **dict.fromkeys(["timestamp without time zone", "timestamp with time zone"], Kind.TIMESTAMP),
    **dict.fromkeys(["json", "jsonb"], Kind.JSON),
    "boolean": Kind.BOOL,
    "bytea": Kind.BINARY,
    "uuid": Kind.UUID,
    "date": Kind.DATE,
    "time without time zone": Kind.TIME,
}
_FORMS = {
    **dict.fromkeys(["inet", "cidr"], Form.ADDRESS),
    **dict.fromkeys(["bit", "bit varying"], Form.BITS),
    **dict.fromkeys(["line", "lseg", "box", "path", "polygon", "circle"], Form.COORDINATES),
    **dict.fromkeys(["point", "geometry", "geography"], Form.GEOMETRY),
    **dict.fromkeys(["tstzrange", "tstzmultirange"], Form.ZONED_RANGE),
    "hstore": Form.HSTORE,
    "time with time zone": Form.ZONED_TIME,
}
_CHARACTERS = ("text", "character varying", "character", "bpchar")
_FIXED_WIDTH = (Kind.INT, Kind.FLOAT, Kind.BOOL, Kind.UUID, Kind.DATE, Kind.TIME, Kind.TIMESTAMP)
_CAST = re.compile(r"::[^']+$")


def to_column(name: str, declared: str, nullable: bool = True, default: str | None = None) -> Column:
    """`declared` is as `format_type` gives it, for the base type of a domain."""
    base = _type_name(declared)
    kind = Kind.ARRAY if base.endswith("[]") else Kind.BOOL if declared == "bit(1)" else _KINDS.get(base, Kind.TEXT)
    size = {"scale": 6} if kind in (Kind.TIME, Kind.TIMESTAMP) else {}
    if kind is not Kind.TEXT or base in _CHARACTERS:
        size |= sized(kind, declared)
    return Column(
        name,
        kind,
        declared.lower(),
        bits=_BITS.get(base),
        padded=base in ("character", "bpchar"),
        zoned=base == "timestamp with time zone",
        nullable=nullable,
        default=literal_default(_CAST.sub("", default or "")),
        form=_form(base) if kind is Kind.TEXT else None,
        **size,  # type: ignore[arg-type]
    )


def array_literal(text: str) -> list[str]:
    """What `to_json` printed, as PostgreSQL reads an array. Empty if it is no JSON."""
    try:
        return [_in_braces(json.loads(text, parse_float=str))]
    except (ValueError, RecursionError):
        return []


def _in_braces(items: Any) -> str:
    if isinstance(items, list):
        return "{" + ",".join(map(_in_braces, items)) + "}"
    text = json.dumps(items) if isinstance(items, dict) else str(items)
    return "NULL" if items is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def printed(name: str, column: Column) -> str:
    match column.kind:
        case Kind.FLOAT:
            return f"{name}::float8"
        case Kind.DECIMAL:
            return f"{name}::numeric"
        case Kind.BOOL:
            return f"{name}::int"
        case Kind.BINARY:
            return f"encode({name}, 'hex')"
        case Kind.TIME:
            return f"(extract(epoch FROM {name}) * 1000000)::int8"
        case Kind.TIMESTAMP:
            return f"{name}::timestamp"
        case Kind.ARRAY:
            return f"to_json({name})"
    return f"{name}::text" if column.padded else name


def short_field(name: str, column: Column, indexed: bool) -> str | None:
    """The column as a CSV field; None if its values can be long."""
    if column.kind in _FIXED_WIDTH:
        return printed(name, column)
    if _type_name(column.declared) in _CHARACTERS and (indexed or (column.length or 65) <= 64):
        return f"""'"' || replace({name}::text COLLATE "C", '"', '""') || '"'"""
    return None


def _form(base: str) -> Form | None:
    """An interval may name its fields, and an extension's type its schema."""
    return Form.INTERVAL if base.partition(" ")[0] == "interval" else _FORMS.get(base.rpartition(".")[2])


def _type_name(declared: str) -> str:
    return re.sub(r"\(.*\)", "", declared)
