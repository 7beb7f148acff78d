"""Guesses the `warehouse_table` that a pipeline needs, from the names of the tables that the warehouse has."""

import re
from collections import defaultdict
from collections.abc import Iterator

from reconciler.core.plan import Plan
from reconciler.core.protocols import Database
from reconciler.core.routes import Member

MAX_SCHEMAS_SEARCHED = 100
_WORD = re.compile(r"[^\W_]+")
_MAX_WORDS = 12


def suggest_warehouse_table(plans: list[Plan], warehouse: Database) -> list[str]:
    """The pattern that finds most of the tables that were not found, as a note. Raises DatabaseError."""
    if not (unfound := _unfound(plans)):
        return []
    found, by_partition = _search(unfound, warehouse)
    if best := _best(found):
        return [
            f'warehouse_table: "{best}" would find {len(found[best])} of the {len(unfound)} tables that were not found.'
        ]
    return [
        f"the warehouse has tables named like the partitions of {plan.table}. To compare each by itself, add a glob "
        f'that matches only them to tables, with warehouse_table: "{pattern}".'
        for plan, pattern in by_partition.values()
    ]


def best_warehouse_table(plans: list[Plan], warehouse: Database) -> str | None:
    """A pattern that finds more tables than the plans have found. Raises DatabaseError."""
    unfound = _unfound(plans)
    found = _search(plans, warehouse)[0] if unfound else {}
    best = _best(found)
    return best if best and len(found[best]) > len(plans) - len(unfound) else None


def _unfound(plans: list[Plan]) -> list[Plan]:
    return [plan for plan in plans if plan.warehouse is None and (plan.source or plan.key)]


def _best(found: dict[str, set[str]]) -> str | None:
    """The pattern that adds least wins a tie, as `orders` is also a part of `old_orders`."""
    return min(found, key=lambda pattern: (-len(found[pattern]), len(pattern), pattern), default=None)


def _search(unfound: list[Plan], warehouse: Database) -> tuple[dict[str, set[str]], dict[str, tuple[Plan, str]]]:
    """The plans that each pattern finds; and by plan, a pattern that finds one of its partitions."""
    by_name: defaultdict[str, list[tuple[Plan, Member]]] = defaultdict(list)
    for plan in unfound:
        for member in plan.members:
            by_name[member.table.casefold()].append((plan, member))
    found: defaultdict[str, set[str]] = defaultdict(set)
    by_partition: dict[str, tuple[Plan, str]] = {}
    default = warehouse.default_schema
    for schema in list(dict.fromkeys(filter(None, [default, *warehouse.schemas()])))[:MAX_SCHEMAS_SEARCHED]:
        for table in warehouse.describe(schema):
            for before, name, after in _cuts(table.name):
                for plan, member in by_name.get(name.casefold(), ()):
                    pattern = _pattern("" if schema == default else f"{schema}.", before, after, member.schema)
                    if member is plan.members[0]:
                        found[pattern].add(plan.name)
                    elif plan.source and not plan.source.table.parts:
                        by_partition[plan.name] = plan, pattern
    return found, by_partition


def _cuts(name: str) -> Iterator[tuple[str, str, str]]:
    """Each run of whole words in a name, with what stands before and after it."""
    words = list(_WORD.finditer(name))[:_MAX_WORDS]
    for index, first in enumerate(words):
        for last in words[index:]:
            yield name[: first.start()], name[first.start() : last.end()], name[last.end() :]


def _pattern(schema: str, before: str, after: str, source_schema: str) -> str:
    def general(text: str) -> str:
        own = rf"(?<![^\W_]){re.escape(source_schema)}(?![^\W_])"
        return re.sub(own, "{schema}", text, flags=re.IGNORECASE) if source_schema else text

    return f"{general(schema + before)}{{table}}{general(after)}"
