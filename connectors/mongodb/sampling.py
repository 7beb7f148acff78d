"""What a few documents say about a collection: its fields, the types of its `_id`, and where to cut it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Final, TypeAlias

from pymongo.collection import Collection

from connectors.mongodb import values
from reconciler.core.catalogue import Column, Kind

Document: TypeAlias = dict[str, Any]

SAMPLED_AT_EACH_END: Final = 100
MAX_COLUMNS: Final = 1_000
MAX_DEPTH: Final = 8

_SAMPLE_MS: Final = 60_000
_SAMPLES_PER_RANGE: Final = 32
# Values compare only within one of these.
_BRACKETS: Final = {
    **dict.fromkeys(values.NUMBERS, "number"),
    "uuid": "binData",
    "bindata": "binData",
    "objectid": "objectId",
    **{name: name for name in ("string", "object", "bool", "date", "timestamp")},
}


def columns(collection: Collection[Document], indexed: bool) -> tuple[Column, ...]:
    """From both ends of the `_id` index and not at random, so that an unchanged collection keeps its description."""
    types: defaultdict[str, set[str]] = defaultdict(set, {"_id": set()})
    odd_paths = {}
    brackets = set()
    for order in ([("_id", 1)], [("_id", -1)]) if indexed else (None,):
        for document in collection.find(sort=order, limit=SAMPLED_AT_EACH_END, max_time_ms=_SAMPLE_MS):
            brackets.add(_bracket(document.get("_id")))
            for steps, value in _fields(document):
                types[path := ".".join(steps)].add(values.type_name(value))
                if any("." in step or step[0] == "$" for step in steps):
                    odd_paths[path] = steps
    if indexed and len(brackets) > 1:
        types["_id"].update(map(values.type_name, _ends_of_each_type(collection)))
    kept = set(sorted(types, key=lambda path: path.count("."))[:MAX_COLUMNS])
    return tuple(
        Column(
            path,
            Kind.ANY if path == "_id" else Kind.DOCUMENT,
            "|".join(sorted(names)),
            nullable=path != "_id",
            path=odd_paths.get(path, ()),
        )
        for path, names in types.items()
        if path in kept
    )


def _fields(document: Document, parents: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in document.items():
        if name:
            yield (steps := (*parents, name)), value
            if type(value) is dict and len(steps) < MAX_DEPTH:
                yield from _fields(value, steps)


def _ends_of_each_type(collection: Collection[Document]) -> Iterator[Any]:
    for bracket in set(_BRACKETS.values()):
        for order in (1, -1):
            of_type = {"_id": {"$type": bracket}}
            if found := collection.find_one(of_type, ["_id"], sort=[("_id", order)], max_time_ms=_SAMPLE_MS):
                yield found["_id"]


def ranges(collection: Collection[Document], parts: int) -> list[Document]:
    """Filters on `_id`. A comparison matches only its bound's type, so the last filter is "none of the others"."""
    stages: list[Document] = [
        {"$sample": {"size": min(parts * _SAMPLES_PER_RANGE, 100_000)}},
        {"$group": {"_id": "$_id"}},
        {"$sort": {"_id": 1}},
    ]
    sample = [document["_id"] for document in collection.aggregate(stages, maxTimeMS=_SAMPLE_MS)]
    places = sorted({len(sample) * part // parts for part in range(1, parts)} - {0})
    cuts = [sample[at] for at in places if _bracket(sample[at]) and values.show(sample[at]) not in ("nan", "NaN")]
    filters: list[Document] = []
    covered: list[Document] = []
    for _, group in groupby(cuts, _bracket):
        low: Document = {}
        for cut in group:
            filters.append({"_id": {**low, "$lt": cut}})
            low = {"$gte": cut}
        covered.append({"_id": {"$not": {"$lt": low["$gte"]}}})
    return [*filters, {"$and": covered} if covered else {}]


def _bracket(value: Any) -> str | None:
    return _BRACKETS.get(values.type_name(value))
