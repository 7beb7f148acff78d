"""Random typed tables with known differences, as SQL for any of the databases."""

import json
import random
import uuid
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from sqlglot import exp

DIALECTS = ("postgres", "mysql", "sqlite", "duckdb", "bigquery", "clickhouse")
_DECLARED = {
    "integer": ("bigint", "bigint", "bigint", "bigint", "INT64", "Int64"),
    "decimal": ("numeric(14,4)", "decimal(14,4)", "decimal(14,4)", "decimal(14,4)", "NUMERIC(14,4)", "Decimal(14,4)"),
    "float": ("float8", "double", "real", "double", "FLOAT64", "Float64"),
    "flag": ("boolean", "tinyint(1)", "boolean", "boolean", "BOOL", "Bool"),
    "text": ("text", "varchar(200) CHARSET utf8mb4", "text COLLATE NOCASE", "varchar", "STRING", "String"),
    "binary": ("bytea", "varbinary(40)", "blob", "blob", "BYTES", None),
    "uuid": ("uuid", "char(36)", "uuid", "uuid", "STRING", "UUID"),
    "date": ("date", "date", "date", "date", "DATE", "Date32"),
    "timestamp": ("timestamp", "datetime(6)", "timestamp", "timestamp", "DATETIME", "DateTime64(6, 'UTC')"),
    "instant": ("timestamptz", "timestamp(6) NULL", "timestamp", "timestamptz", "TIMESTAMP", "DateTime64(6, 'UTC')"),
    "json": ("json", "json", "json", "json", "JSON", None),
}
# The others differ from PostgreSQL in these types.
_UNLIKE_POSTGRES = {
    "redshift": {"binary": "varbyte", "uuid": "char(36)", "json": "super"},
    "snowflake": {
        "binary": "binary",
        "uuid": "char(36)",
        "timestamp": "timestamp_ntz",
        "instant": "timestamp_tz",
        "json": None,
    },
    "trino": {
        "decimal": "decimal(14,4)",
        "float": "double",
        "text": "varchar",
        "binary": "varbinary",
        "timestamp": "timestamp(6)",
        "instant": "timestamp(6) with time zone",
    },
}
START = datetime(2025, 6, 1)
_WORDS = ["Zoë", "o'clock", "back\\slash", '"quoted"', "100%", "日本語", "a,b", "Tab\there", "🙂", "Plain"]


def _moment(chance):
    return START + timedelta(seconds=chance.randrange(30 * 86_400), microseconds=chance.randrange(999) * 1000 + 123)


_VALUES = {
    "integer": lambda chance: chance.randrange(2**33, 2**50),
    "decimal": lambda chance: Decimal(chance.randrange(10**8) * 10 + 1) / 10**4,
    # Any larger, and one decimal place is all that a 32-bit float keeps: a rounding would have two explanations.
    "float": lambda chance: chance.randrange(10**4) + 0.125,
    "flag": lambda chance: chance.random() < 0.5,
    "text": lambda chance: "Note " + " ".join(chance.choices(_WORDS, k=4)) + " end",
    "binary": lambda chance: chance.randbytes(8),
    "uuid": lambda chance: uuid.UUID(int=chance.getrandbits(128)),
    "date": lambda chance: date(2020, 1, 1) + timedelta(days=chance.randrange(2000)),
    "timestamp": _moment,
    "instant": _moment,
    "json": lambda chance: {"n": chance.randrange(100), "tags": [1, 2], "word": chance.choice(["a", "b"])},
}
_TIMES = {
    "precision_loss": lambda value, _: (value, value.replace(microsecond=value.microsecond // 1000 * 1000)),
    "time_shift": lambda value, _: (value, value - timedelta(hours=5, minutes=30)),
    "backfill_timestamp": lambda value, _: (value, datetime(2025, 8, 1, 2, 0, 7)),
    "unexplained": lambda value, chance: (value, value - timedelta(days=3, seconds=chance.randrange(10**6))),
}
# By type and explanation: from a value to what old and new hold.
_PLANTS = {
    "integer": {
        "integer_wrap": lambda value, _: (value, (value + 2**31) % 2**32 - 2**31),
        "null_became_default": lambda *_: (None, 0),
        "unexplained": lambda value, _: (value, value + 1),
    },
    "decimal": {
        "rounding": lambda value, _: (value, round(value, 2)),
        "unexplained": lambda value, _: (value, value + 7),
    },
    "float": {"rounding": lambda value, _: (value, round(value, 1)), "unexplained": lambda value, _: (value, -value)},
    "flag": {"null_became_default": lambda *_: (None, False), "unexplained": lambda value, _: (value, not value)},
    "text": {
        "truncated_text": lambda value, _: (value, value[:12]),
        "case_or_whitespace": lambda value, chance: (value, chance.choice([value.upper(), value + " "])),
        "empty_vs_null": lambda _, chance: chance.choice([("", None), (None, "")]),
        "toast_placeholder": lambda value, _: (value, "__debezium_unavailable_value"),
        "unexplained": lambda value, _: (value, "x" + value),
    },
    "binary": {"unexplained": lambda value, _: (value, b"\0" + value)},
    "uuid": {"unexplained": lambda value, _: (value, uuid.UUID(int=value.int ^ 1))},
    "date": {"time_shift": lambda value, _: (value, value - timedelta(days=1))},
    "timestamp": _TIMES,
    "instant": _TIMES,
    "json": {"unexplained": lambda value, _: (value, value | {"tags": [2, 1]})},
}
_KEYS = (
    ({"id": "integer"}, lambda number: (number - 20,)),
    # These differ only in case or in a trailing space, which some databases ignore.
    ({"code": "text"}, lambda number: (f"{'kK'[number % 2]}{number // 4}{' ' * (number // 2 % 2)}",)),
    ({"id": "integer", "order": "text"}, lambda number: (number // 3, (None, "", "eu")[number % 3])),
)


class Planted(NamedTuple):
    key: list
    types: dict
    old: list
    new: list
    found: dict
    """By shown key: its state, and its changed columns."""
    explained: dict

    def statements(self, dialect, side, table):
        """They create and fill one side."""
        names = [exp.to_identifier(name, quoted=True).sql(dialect) for name in self.types]
        declared = [_declared(kind, dialect) for kind in self.types.values()]
        engine = ""
        if dialect == "clickhouse":
            declared, engine = [f"Nullable({kind})" for kind in declared], " ENGINE = MergeTree ORDER BY tuple()"
        rows = (
            ", ".join(_literal(row[name], kind, dialect) for name, kind in self.types.items())
            for row in getattr(self, side)
        )
        return [
            f"CREATE TABLE {table} ({', '.join(map(' '.join, zip(names, declared, strict=True)))}){engine}",
            f"INSERT INTO {table} VALUES {', '.join(f'({row})' for row in rows)}",
        ]


def plant(seed, dialect="postgres", every_type=False, rows=120):
    chance = random.Random(seed)
    key, key_of = _KEYS[seed % len(_KEYS)]
    kinds = [kind for kind in _VALUES if _declared(kind, dialect)]
    types = {f"{kind}_{n}": kind for n, kind in enumerate(kinds if every_type else chance.choices(kinds, k=6))}
    old = [
        dict(zip(key, key_of(number), strict=True))
        | {name: _VALUES[kind](chance) if chance.random() > 0.1 else None for name, kind in types.items()}
        for number in range(rows)
    ]
    chance.shuffle(old)
    new = [dict(row) for row in old]
    shown = [tuple(None if row[name] is None else str(row[name]) for name in key) for row in old]
    found, explained = {}, defaultdict(Counter)
    for name, kind in types.items():
        plants = _PLANTS[kind] | {"became_null": lambda value, _: (value, None)}
        untouched = chance.sample(range(20, rows), rows - 20)
        for explanation in chance.sample(sorted(plants), chance.randint(every_type, len(plants))):
            for _ in range(chance.randint(5 if explanation in ("backfill_timestamp", "truncated_text") else 1, 8)):
                at = untouched.pop()
                old[at][name], new[at][name] = plants[explanation](_VALUES[kind](chance), chance)
                found.setdefault(shown[at], ("changed", []))[1].append(name)
                explained[name][explanation] += 1
    first = next(iter(types))
    for at in reversed(range(20)):
        side, state = chance.choice([(new, "missing"), (old, "extra"), (old, "duplicate"), (new, "duplicate")])
        if at % 4 == 0:
            side.append(side[at])
            continue
        if state == "duplicate":
            side.append(side[at] | {first: _VALUES[types[first]](chance) if side[at][first] is None else None})
        else:
            del side[at]
        found[shown[at]] = state, []
    chance.shuffle(new)
    return Planted(list(key), key | types, old, new, found, {name: dict(kinds) for name, kinds in explained.items()})


def _declared(kind, dialect):
    if dialect in _UNLIKE_POSTGRES:
        return _UNLIKE_POSTGRES[dialect].get(kind, _DECLARED[kind][0])
    return _DECLARED[kind][DIALECTS.index(dialect)]


def _literal(value, kind, dialect):
    if value is None or kind in ("integer", "decimal", "float", "flag"):
        return "NULL" if value is None else str(value)
    if kind == "binary":
        forms = {"postgres": "'\\x{}'", "duckdb": "unhex('{}')", "bigquery": "FROM_HEX('{}')"}
        forms["redshift"] = forms["bigquery"]
        return forms.get(dialect, "X'{}'").format(value.hex())
    text = json.dumps(value) if kind == "json" else str(value)
    if kind == "instant" and dialect in ("postgres", "duckdb", "bigquery", *_UNLIKE_POSTGRES):
        text += "+00:00"
    if dialect in _UNLIKE_POSTGRES and kind != "text":
        return f"JSON_PARSE('{text}')" if kind == "json" else f"CAST('{text}' AS {_declared(kind, dialect)})"
    typed = dialect == "bigquery" and kind not in ("text", "uuid")
    return (f"{_DECLARED[kind][4]} " if typed else "") + exp.Literal.string(text).sql(dialect)
