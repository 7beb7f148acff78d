"""MySQL's column types: the kind of each, and the expression that prints it without loss."""

import re
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

from connectors.sql.database import literal_default, sized
from reconciler.core.catalogue import Column, Form, Kind

_INT_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64, "year": 16}
_FLOAT_BITS = {"float": 32, "double": 64}
_KINDS = {
    **dict.fromkeys([*_INT_BITS, "bit"], Kind.INT),
    **dict.fromkeys(_FLOAT_BITS, Kind.FLOAT),
    **dict.fromkeys(["binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector"], Kind.BINARY),
    "decimal": Kind.DECIMAL,
    "date": Kind.DATE,
    "time": Kind.TIME,
    "datetime": Kind.TIMESTAMP,
    "timestamp": Kind.TIMESTAMP,
    "json": Kind.JSON,
    "uuid": Kind.UUID,
}
_SHAPES = re.compile("geom|point|linestring|polygon|multi")
_BINARY_CHARSET = 63
_RESULT_TYPES = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.BIT: "bit({length})",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.NEWDECIMAL: "decimal({digits},{scale})",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.TIME: "time({scale})",
    FIELD_TYPE.DATETIME: "datetime({scale})",
    FIELD_TYPE.TIMESTAMP: "timestamp({scale})",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
    FIELD_TYPE.NULL: "text",
}


def type_name(declared: str) -> str:
    return re.split(r"\W", declared, maxsplit=1)[0]


def to_column(name: str, declared: str, nullable: bool = True, default: str | None = None) -> Column:
    # The labels of an ENUM or a SET keep their case.
    declared = declared if "'" in declared else declared.lower()
    base = type_name(declared)
    kind = Kind.BOOL if declared == "bit(1)" else _KINDS.get(base, Kind.TEXT)
    bits = int(declared[4:-1]) if base == "bit" and kind is Kind.INT else (_INT_BITS | _FLOAT_BITS).get(base)
    size: dict[str, Any] = ({"scale": 0} if kind in (Kind.TIME, Kind.TIMESTAMP) else {}) | sized(kind, declared)
    return Column(
        name,
        kind,
        declared,
        bits=bits,
        unsigned=kind is Kind.INT and (base == "bit" or "unsigned" in declared),
        padded=base in ("char", "binary"),
        zoned=base == "timestamp",
        nullable=nullable,
        default=default,
        form=Form.GEOMETRY if _SHAPES.match(declared) else None,
        **size,
    )


def to_default(default: str | None, extra: str, mariadb: bool) -> str | None:
    """MariaDB quotes a literal default. MySQL does not, and marks expressions, though not before version 8."""
    if mariadb:
        return literal_default(default)
    if default is None or "DEFAULT_GENERATED" in extra or default.startswith("CURRENT_TIMESTAMP"):
        return None
    return str(int(default[2:-1], 2)) if re.fullmatch("b'[01]+'", default) else default


def result_column(field: Any) -> Column:
    """A column of a query's result, from the protocol's description of it."""
    unsigned, binary = field.flags & FLAG.UNSIGNED, field.charsetnr == _BINARY_CHARSET
    if template := _RESULT_TYPES.get(field.type_code):
        digits = field.length - bool(field.scale) - (not unsigned)
        declared = template.format(length=field.length, scale=field.scale, digits=digits)
        declared += " unsigned" if unsigned and declared.endswith("int") else ""
    elif field.type_code == FIELD_TYPE.STRING and not field.flags & (FLAG.ENUM | FLAG.SET):
        declared = f"binary({field.length})" if binary else f"char({field.length // 4})"
    else:
        declared = "blob" if binary else "text"
    return to_column(field.name, declared)


def printed(name: str, column: Column) -> str:
    """The column as a CSV field, or NULL."""
    match column.kind:
        case Kind.INT | Kind.BOOL:
            return f"{name} + 0" if type_name(column.declared) == "bit" else name
        case Kind.FLOAT:
            # As text, a FLOAT keeps six digits and a DOUBLE 22 characters. In JSON each keeps all that it has.
            # Without the cast, MariaDB cuts that text to the length that it expected.
            return f"CAST(TRIM(LEADING '[' FROM TRIM(TRAILING ']' FROM JSON_ARRAY({name} + 0e0))) AS CHAR(40))"
        case Kind.DECIMAL | Kind.DATE | Kind.TIMESTAMP:
            return name
        case Kind.TIME:
            seconds = f"HOUR({name}) * 3600 + MINUTE({name}) * 60 + SECOND({name})"
            return f"IF({name} < TIME '00:00:00', -1, 1) * (({seconds}) * 1000000 + MICROSECOND({name}))"
        case Kind.BINARY:
            text = f"HEX({name})"
        case _:
            shown = _shape(name) if _SHAPES.match(column.declared) else name
            text = f"""REPLACE(CONVERT({shown} USING utf8mb4), '"', '""')"""
    return f"""CONCAT('"', {text}, '"')"""


def _shape(name: str) -> str:
    """With its reference system, and with longitude first, as it is stored and as Debezium sends it."""
    system = f"IF(ST_SRID({name}) = 0, '', CONCAT('SRID=', ST_SRID({name}), ';'))"
    return f"CONCAT({system}, ST_AsText({name} /*!80001 , 'axis-order=long-lat' */))"
