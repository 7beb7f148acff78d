"""A table's status in a few words, as the page and the commands give it."""

import json
from collections.abc import Sequence

from reconciler.core.keys import Parts
from reconciler.core.versions import SECOND, from_text
from reconciler.durations import now_us, show_duration
from reconciler.spelling import counted
from reconciler.status.types import VERDICTS, TableStatus, Vitals

FINDING_STATES = ("missing", "stale", "extra", "differs", "duplicate")
LISTED_STATES = (*FINDING_STATES, "unverified", "in_flight", "muted")
CAUSES = ("not_captured", "loader_behind", "not_loaded", "lost_after_load", "unknown")


def worst_first(statuses: list[TableStatus]) -> list[TableStatus]:
    return sorted(statuses, key=lambda s: (VERDICTS.index(s.verdict), -(s.diff_percent or 0), -s.diff_count, s.table))


def doubts(status: TableStatus) -> list[str]:
    """Why the counts may not be the whole truth at this moment."""
    found = []
    if status.error:
        found.append(status.error)
    if not status.judging and status.not_judging_because not in (None, status.error):
        found.append(f"not judging: {status.not_judging_because}")
    if status.unswept and status.verdict == "confirming":
        found.append("it has not been swept yet as it is compared now")
    if status.silent:
        found.append("no change and no heartbeat for longer than max_silence; check the connector")
    return found + [f"gap {gap.kind}: {gap.detail}" for gap in status.gaps]


def strict_exit_status(statuses: Sequence[TableStatus]) -> int:
    """0 only if every table is `ok`, 1 for findings, and 2 otherwise."""
    if any(status.diff_count for status in statuses):
        return 1
    return 0 if statuses and all(status.verdict == "ok" for status in statuses) else 2


def troubles(vitals: Vitals) -> list[str]:
    """What is wrong with the daemon or a whole pipeline, whose tables may not even be known."""
    found = [] if vitals.healthy else ["the daemon's main loop has stopped, so these counts are old; see its log"]
    if not vitals.ready:
        found.append("the daemon is still looking for tables")
    for name, pipeline in vitals.pipelines.items():
        found += [f"{name}: {connection} does not answer" for connection, up in pipeline.up.items() if not up]
        found += [f"{name}: {error}" for error in pipeline.errors]
    return found + [leftover_notice(name) for name in vitals.leftover_pipelines]


def leftover_notice(pipeline: str) -> str:
    return (
        f"{pipeline}: is in the ledger but not in the config, so it is not watched; put it back, "
        f"or drop it with `reconciler forget {pipeline}`"
    )


def table_facts(status: TableStatus) -> list[tuple[str, str]]:
    swept = show_moment(status.swept_at) if status.swept_at else "never"
    if status.source_rows is not None:
        swept += f": {counted(status.source_rows, 'row')} in the source, "
        swept += f"{show_count(status.warehouse_rows)} in the warehouse"
    facts = [
        ("Causes", show_tally(status.by_cause)),
        ("Stale rows look like", show_tally(status.explanations)),
        *((f"{row.state.capitalize()} row", show_row(row.values)) for row in status.sample_rows),
        ("Oldest finding", show_moment(status.oldest_divergence_at) if status.oldest_divergence_at else ""),
        ("Last change", show_moment(status.last_change_at) if status.last_change_at else "none seen"),
        ("Last sweep", swept),
        ("Sweeping now", _show_sweep(status) if status.sweeping else ""),
        ("Lost to retention", counted(status.lost_offsets, "record") if status.lost_offsets else ""),
        ("Ties", f"{counted(status.ties, 'change')} settled by version alone" if status.ties else ""),
        *(("Clock skew", _show_skew(*skew)) for skew in status.clock_skew_seconds.items()),
        *(("Warning", warning) for warning in status.warnings),
        *(("Blind spot", spot) for spot in status.blind_spots),
    ]
    return [(name, fact) for name, fact in facts if fact]


def show_sweep_progress(status: TableStatus) -> str:
    """Such as "42% read, about 3m left". Empty unless a sweep is reading the table."""
    if not (status.sweeping and 0 < status.sweep_progress < 1):
        return ""
    left = status.sweep_seconds_left
    read = f"{int(100 * status.sweep_progress)}% read"
    return read if left is None else f"{read}, about {show_time_left(left)} left"


def show_time_left(seconds: float) -> str:
    """An estimate, so minutes will do once there are several."""
    step = 60 if seconds >= 120 else 1
    return show_duration(max(1, round(seconds / step)) * step * SECOND)


def _show_sweep(status: TableStatus) -> str:
    return f"{show_sweep_progress(status) or 'yes'}, with {counted(status.suspects, 'suspect')} to confirm"


def _show_skew(clock: str, seconds: int) -> str:
    way = "ahead of" if seconds > 0 else "behind"
    return f"the {clock}'s timestamps are {show_duration(abs(seconds) * SECOND)} {way} the daemon's clock"


def is_counted(status: TableStatus) -> bool:
    """Whether a count of 0 tells anything. It does not while the table cannot be checked."""
    return status.verdict not in ("error", "not judging")


def show_states(status: TableStatus) -> str:
    found = ", ".join(f"{count:,} {state}" for state in FINDING_STATES if (count := getattr(status, state)))
    return found or ("none" if status.verdict == "ok" else "none counted" if is_counted(status) else "?")


def show_diff(verdict: str, percent: float | None) -> str:
    """0% is an all-clear, which only `ok` has earned."""
    return show_percent(percent if verdict in ("ok", "diverged") else None)


def show_tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items(), key=lambda c: -c[1]) if count)


def show_causes(by_cause: dict[str, int]) -> str:
    """Empty if none is known, as in every sweep without Kafka."""
    return show_tally(by_cause) if by_cause.keys() - {"unknown"} else ""


def show_count(count: int | None) -> str:
    return "?" if count is None else f"{count:,}"


def show_percent(percent: float | None) -> str:
    """Never rounds a finding away."""
    if percent is None:
        return "?"
    if 0 < percent < 0.001:
        return "<0.001%"
    return f"{percent:.{2 if percent >= 0.1 else 3}f}".rstrip("0").rstrip(".") + "%"


def show_key(parts: Parts) -> str:
    return ", ".join(map(_show_part, parts))


def show_row(values: dict[str, str | None]) -> str:
    shown = ", ".join(f"{name}={_show_part(value)}" for name, value in values.items())
    return shown or "its values are hidden; name columns in show_values, or run `reconciler sweep`"


def _show_part(part: str | None) -> str:
    if part is None:
        return "NULL"
    plain = part not in ("", "NULL") and part == part.strip() and part.isprintable() and not {*part} & {*',"[]'}
    return part if plain else json.dumps(part, ensure_ascii=not part.isprintable())


def show_age(moment: str | None) -> str:
    return show_duration((now_us() - from_text(moment)) // SECOND * SECOND) if moment else "?"


def show_moment(moment: str | None) -> str:
    """To the second, with how far off it is."""
    if not moment:
        return "?"
    ahead_us = from_text(moment) - now_us()
    distance = f"in {show_duration(ahead_us)}" if ahead_us > SECOND else f"{show_age(moment)} ago"
    return f"{moment[:10]} {moment[11:19]} UTC ({distance})"
