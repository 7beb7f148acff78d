"""The tables that a command's arguments name, in every pipeline that has two databases."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.config.settings import matches
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.core.plan import Plan
from reconciler.discovery.tables import Discovery, discover
from reconciler.spelling import nearest


class Chosen(NamedTuple):
    plans: list[Plan]
    problems: list[str]
    """Why a pipeline has none."""
    discoveries: dict[str, Discovery]
    """By pipeline, with the tables that were not chosen too."""


def choose_tables(config: Config, patterns: Sequence[str], verb: str) -> Chosen:
    """All of them if there is no pattern. `verb` is for messages, such as `swept`."""
    named = {pattern.partition(".")[0] for pattern in patterns}
    pipelines = {
        n: p for n, p in config.pipelines.items() if n in named or not named or named - config.pipelines.keys()
    }
    plans, problems, discoveries = [], [], {}
    for name, pipeline in pipelines.items():
        if not (pipeline.source and pipeline.warehouse):
            problems += [f"{name} cannot be {verb}; set its source and warehouse"] if name in named or not named else []
            continue
        discoveries[name] = found = discover(name, pipeline)
        error = "; ".join(f"the {side} cannot be read: {why}" for side, why in found.errors.items())
        plans += [replace(plan, error=plan.error or error or None) for plan in found.plans]
        if not found.plans:
            problems.append(f"{name}: {error or 'the source shows no table; check schema, include and the grants'}")
    if not plans:
        raise DatabaseError("\n".join(problems) or f"no pipeline can be {verb}; set a source and a warehouse")
    for pattern in patterns:
        if not any(_is_named(plan, [pattern]) for plan in plans):
            unknown = f"there is no table {pattern}; {nearest(pattern, (plan.name for plan in plans))}"
            raise ConfigError("\n".join([*problems, unknown]))
    return Chosen([plan for plan in plans if not patterns or _is_named(plan, patterns)], problems, discoveries)


def _is_named(plan: Plan, patterns: Sequence[str]) -> bool:
    """A member's name finds its route."""
    tables = [plan.table, *(member.name for member in plan.members)]
    return matches(tuple(patterns), *tables, *(f"{plan.pipeline}.{table}" for table in tables))
