"""A shape as extended well-known text (EWKT), such as `SRID=3857;POINT(3 4)`. MySQL prints text, and PostGIS binary."""

import re
import struct
from io import BytesIO
from typing import Any, Final

_NUMBER: Final = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NAMES: Final = dict(
    enumerate(("POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON"), start=1)
) | {7: "GEOMETRYCOLLECTION"}
_HAS_SRID: Final = 0x2000_0000


def canonical(text: str) -> str:
    """Reads EWKT, two-dimensional EWKB in hex, or PostgreSQL's own `(3,4)`. Raises ValueError."""
    if re.fullmatch("0[01][0-9a-fA-F]+", text):
        data = BytesIO(bytes.fromhex(text))
        try:
            shape = "".join(_shape(data))
        except (struct.error, KeyError):
            raise ValueError("not a shape") from None
        if data.read():
            raise ValueError("not a shape")
        text = shape
    elif text.startswith("("):
        text = "POINT" + text.replace(",", " ")
    text = re.sub(r" ?([(),;]) ?", r"\1", " ".join(text.upper().split())).removeprefix("SRID=0;")
    # The points of a MULTIPOINT are written with brackets of their own, or without.
    text = re.sub(r"MULTIPOINT\((\(.*?\))\)", lambda found: f"MULTIPOINT({re.sub('[()]', '', found[1])})", text)
    return plain_numbers(text.replace("()", " EMPTY"))


def plain_numbers(text: str) -> str:
    """Java writes `1.0` and `1.0E30` where the databases write `1` and `1e+30`."""
    return _NUMBER.sub(lambda found: repr(float(found[0]) + 0.0).removesuffix(".0"), text)


def _shape(data: BytesIO) -> tuple[str, str]:
    """Its name, and its coordinates in brackets."""
    order = "<" if data.read(1) == b"\1" else ">"

    def read(layout: str) -> tuple[Any, ...]:
        return struct.unpack(order + layout, data.read(struct.calcsize(order + layout)))

    def nested(depth: int) -> str:
        return f"({','.join(nested(depth - 1) for _ in range(*read('I')))})" if depth else "{} {}".format(*read("dd"))

    (code,) = read("I")
    srid = f"SRID={read('I')[0]};" if code & _HAS_SRID else ""
    name = _NAMES[code := code & ~_HAS_SRID]
    if code <= 3:
        return srid + name, nested(code - 1) if code > 1 else f"({nested(0)})"
    parts = (_shape(data) for _ in range(*read("I")))
    return srid + name, f"({','.join((inner if code == 7 else '') + points for inner, points in parts)})"
