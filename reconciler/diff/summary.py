"""From merged differences to a report."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import zip_longest

from msgspec.structs import replace

from reconciler.compare.explanations import Explained
from reconciler.core import keys, versions
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind
from reconciler.core.keys import Key
from reconciler.core.plan import Side
from reconciler.diff import wording
from reconciler.diff.differences import CONFLICTS_SAMPLED, SIDES, Differences, Row, matches_of
from reconciler.diff.explaining import Explanations, explain, value_of
from reconciler.diff.model import STATES, ChangedColumn, Example, Explanation, Origin, Report, Sample, TypeChange
from reconciler.diff.outputs import DifferingKey
from reconciler.diff.selection import Selection
from reconciler.diff.shown import shortened
from reconciler.diff.timeline import timeline
from reconciler.durations import now_us

_CHANGED_SAMPLED = 8
_LONE_SAMPLED = 3
_KEYS_AT_ONCE = 10_000


def summarise(selection: Selection, differences: Differences, limit: float | None, notes: str | None) -> Report:
    totals = differences.totals
    counts = dict.fromkeys(STATES, 0)
    counts |= dict(differences.db.execute("SELECT state, count(*) FROM differences GROUP BY 1").fetchall())
    diff_count = sum(counts.values())
    explanations = explain(selection, differences)
    sampled = _sampled_keys(differences, explanations)
    examples = [found.keys[0] for column in explanations.columns.values() for found in column]
    samples = _samples(selection, differences, [*sampled, *examples])
    columns = [
        _changed_column(selection.old.compared[index].name, found, samples)
        for index, found in explanations.columns.items()
    ]
    charted = selection.old.scope or selection.new.scope
    report = Report(
        passed=100 * diff_count <= Fraction(str(limit or 0)) * totals.keys,
        old_rows=totals.old_rows,
        new_rows=totals.new_rows,
        missing=counts["missing"],
        extra=counts["extra"],
        changed=counts["changed"],
        duplicate=counts["duplicate"],
        diff_count=diff_count,
        diff_percent=100 * diff_count / totals.keys if totals.keys else 0.0,
        max_diff_percent=limit,
        keys=totals.keys,
        null_keys=totals.null_keys,
        undated_keys=totals.undated,
        columns=sorted(columns, key=lambda column: -column.changed),
        missing_explanations=[Explanation(found.kind, found.rows, found.text) for found in explanations.missing],
        old=_origin(selection, selection.old_address, selection.old, totals.old_read),
        new=_origin(selection, selection.new_address, selection.new, totals.new_read),
        key=[column.name for column in selection.old.key],
        compared=[column.name for column in selection.old.compared],
        ignored=list(selection.ignored),
        only_in_old=list(selection.only_in_old),
        only_in_new=list(selection.only_in_new),
        changed_types=_changed_types(selection.old, selection.new),
        since=None if selection.since_us is None else versions.iso(selection.since_us),
        until=None if selection.until_us is None else versions.iso(selection.until_us),
        precision=selection.precision,
        deletes_ignored=selection.deletes_ignored,
        timeline=timeline(differences, charted.name) if charted else None,
        samples=[samples[key] for key in sampled],
        notes=notes,
        generated_at=versions.iso(now_us() // versions.SECOND * versions.SECOND),
    )
    return replace(report, verdict=wording.verdict(report))


def differing_keys(selection: Selection, differences: Differences) -> Iterator[DifferingKey]:
    """All of them, in order, a few at a time."""
    names = [column.name for column in selection.old.compared]
    differs = "".join(f", differs_{index}" for index in range(len(names)))
    # Shorter digits are a smaller number.
    order = "octet_length(key), key" if [column.kind for column in selection.old.key] == [Kind.INT] else "key"
    differences.db.execute(f"SELECT key, state{differs} FROM differences ORDER BY {order}")
    while rows := differences.db.fetchmany(_KEYS_AT_ONCE):
        for key, state, *flags in rows:
            yield DifferingKey(keys.decode(key), state, [name for name, flag in zip(names, flags, strict=True) if flag])


def _sampled_keys(differences: Differences, explanations: Explanations) -> list[Key]:
    """One row of each explanation before a second of any, and then a few of each other state."""
    found = sorted((one for column in explanations.columns.values() for one in column), key=lambda one: -one.rows)
    turns = dict.fromkeys(key for turn in zip_longest(*(one.keys for one in found)) for key in turn if key is not None)
    picked = set(list(turns)[:_CHANGED_SAMPLED])
    chosen = list(dict.fromkeys(key for one in found for key in one.keys if key in picked))
    for state, most in (("missing", _LONE_SAMPLED), ("extra", _LONE_SAMPLED), ("duplicate", CONFLICTS_SAMPLED)):
        query = f"SELECT key FROM differences WHERE state = '{state}' ORDER BY key LIMIT {most}"
        chosen += [key for (key,) in differences.db.execute(query).fetchall()]
    return chosen


def _samples(selection: Selection, differences: Differences, wanted: list[Key]) -> dict[Key, Sample]:
    pairs, names = matches_of(selection), [column.name for column in selection.old.compared]
    lists = [[value_of(which, index, pair) for index, pair in enumerate(pairs)] for which in SIDES]
    lists.append([f"differs_{index}" for index in range(len(pairs))])
    fields = ", ".join(f"[{', '.join(items)}]" for items in lists)
    query = f"SELECT key, state, {fields} FROM differences WHERE key IN (SELECT unnest(?::BLOB[]))"
    samples = {}
    for key, state, before, after, differs in differences.db.execute(query, [wanted]).fetchall():
        old: list[Row] = [] if state == "extra" else [before]
        new: list[Row] = [] if state == "missing" else [after]
        if state == "duplicate":
            old, new = (differences.totals.conflicts[key, which] for which in SIDES)
            differs = [any(len({row[i] for row in rows}) > 1 for rows in (old, new)) for i in range(len(names))]
        cut = [shortened(values) for values in zip(*old, *new, strict=True)]
        rows = [{name: cut[i][row] for i, name in enumerate(names)} for row in range(len(old) + len(new))]
        changed = [name for name, flag in zip(names, differs, strict=True) if flag]
        samples[key] = Sample(keys.decode(key), state, changed, rows[: len(old)], rows[len(old) :])
    return samples


def _changed_column(name: str, found: list[Explained], samples: dict[Key, Sample]) -> ChangedColumn:
    def explanation(explained: Explained) -> Explanation:
        sample, offset = samples[explained.keys[0]], None
        if explained.kind == "time_shift":
            seconds = Fraction(int(explained.details[0]), versions.SECOND)
            offset = int(seconds) if seconds.denominator == 1 else float(seconds)
        example = Example(sample.key, sample.old[0][name], sample.new[0][name])
        return Explanation(explained.kind, explained.rows, explained.text, offset, example)

    return ChangedColumn(name, sum(explained.rows for explained in found), [explanation(one) for one in found])


def _origin(selection: Selection, address: Address, side: Side, rows_read: int) -> Origin:
    table = side.table
    return Origin(
        url=str(address),
        table=None if table.query else f"{table.schema}.{table.name}",
        query=table.query,
        window_column=side.scope.name if side.scope and selection.has_window else None,
        latest_by=side.latest_by.name if side.latest_by else None,
        deleted_when=side.deleted_when.name if side.deleted_when else None,
        rows_read=rows_read,
    )


def _changed_types(old: Side, new: Side) -> list[TypeChange]:
    """By what a type can hold, as `int` in one database is `integer` in another."""

    def capacity(column: Column) -> tuple[object, ...]:
        length = None if column.kind is Kind.INT or "text" in column.declared else column.length
        return column.kind, column.bits, column.unsigned, length, column.scale, column.zoned, column.padded

    return [
        TypeChange(before.name, before.declared or before.kind, after.declared or after.kind)
        for before, after in zip(old.key + old.compared, new.key + new.compared, strict=True)
        if capacity(before) != capacity(after) and Kind.DOCUMENT not in (before.kind, after.kind)
    ]
