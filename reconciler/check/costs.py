"""What the look-ups and the sweeps of a table will cost."""

from collections.abc import Sequence

from reconciler.check.results import TableCheck
from reconciler.config import Pipeline
from reconciler.config.settings import Lookups
from reconciler.core.plan import Plan
from reconciler.core.protocols import Billed, Database
from reconciler.core.versions import SECOND
from reconciler.durations import show_duration
from reconciler.plugins import least_billed_s

_HOUR_US = 3600 * SECOND
_DAY_US = 24 * _HOUR_US


def price(plan: Plan, table: TableCheck, warehouse: Database | None) -> int:
    """Returns the bytes that the table is billed a day."""
    if plan.lookups and plan.key:
        which = "overdue and deleted keys" if plan.acks else "changed keys"
        table.lookup_cost = f"{which}, every {show_duration(plan.lookup_every_us)}"
    if plan.sweep_every_us and plan.source:
        read = f"{len(plan.source.columns)} columns a side" if plan.key or plan.compares_columns else "a row count"
        table.sweep_cost = f"{read}, every {show_duration(plan.sweep_every_us)}"
    if not isinstance(warehouse, Billed) or plan.warehouse is None:
        return 0
    daily = 0
    if plan.lookups and plan.key:
        table.billed_bytes_per_lookup = warehouse.estimate_bytes(plan.warehouse.table, plan.warehouse.columns, 1000)
        table.lookup_cost += f", {_size(table.billed_bytes_per_lookup)} each"
        daily += table.billed_bytes_per_lookup * (_DAY_US // plan.lookup_every_us)
    if plan.sweep_every_us:
        table.billed_bytes_per_sweep = warehouse.estimate_bytes(plan.warehouse.table, plan.warehouse.columns)
        table.sweep_cost += f", {_size(table.billed_bytes_per_sweep)} each"
        daily += table.billed_bytes_per_sweep * _DAY_US // plan.sweep_every_us
    return daily


def cost_notes(limits: Lookups, looks_up: bool, daily_bytes: int) -> list[str]:
    notes = [f"look-ups read at most {limits.max_keys_per_minute:,} keys a minute in all."] if looks_up else []
    if daily_bytes:
        advice = ", where they stop; raise it or lookups.every" if daily_bytes > limits.max_bytes_per_day else ""
        notes.append(
            f"if every table is always changing, reads bill about {_size(daily_bytes)} a day. "
            f"max_bytes_per_day is {_size(limits.max_bytes_per_day)}{advice}."
        )
    return notes


def awake_notes(pipeline: Pipeline, plans: Sequence[Plan]) -> list[str]:
    """For a warehouse that bills for its time. Tables with the same period are read together."""
    if not (pipeline.warehouse and (least_s := least_billed_s(pipeline.warehouse.address))):
        return []
    periods = {plan.lookup_every_us for plan in plans if plan.lookups and plan.key}
    periods |= {plan.sweep_every_us for plan in plans if plan.sweep_every_us}
    awake_us = min(_DAY_US, sum(_DAY_US // period for period in periods) * least_s * SECOND)
    limit_us = pipeline.lookups.max_awake_per_day
    advice = ", where they stop; raise it or lookups.every" if awake_us > limit_us else ""
    return [
        f"a read wakes the warehouse, which bills {least_s}s or its AUTO_SUSPEND time if that is longer. If tables are "
        f"always changing, reads keep it awake for at least {awake_us / _HOUR_US:.1f} hours a day. "
        f"max_awake_per_day is {show_duration(limit_us)}{advice}."
    ]


def _size(count: int) -> str:
    return f"{count / 10**9:,.1f} GB" if count >= 10**9 else f"{count / 10**6:,.0f} MB"
