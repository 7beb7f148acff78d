"""From merged differences to a report."""

from collections.abc import Container, Iterator
from fractions import Fraction
from itertools import zip_longest

from msgspec.structs import replace

from reconciler.compare.explanations import UNEXPLAINED, Explained
from reconciler.compare.spool import Which
from reconciler.compare.values import Domain
from reconciler.core import versions
from reconciler.core.catalogue import Column, Kind
from reconciler.core.gaps import Gap
from reconciler.core.keys import Key
from reconciler.core.plan import Side
from reconciler.diff import outcome, wording
from reconciler.diff.differences import CONFLICTS_SAMPLED, SIDES, Differences, Row, Totals, matches_of
from reconciler.diff.explaining import MISSING_ROW, Explanations, explain, value_of
from reconciler.diff.model import STANDINGS, ChangedColumn, Example, Explanation, Origin, Report, Sample, TypeChange
from reconciler.diff.notes import Notes
from reconciler.diff.redaction import Redaction
from reconciler.diff.selection import Selection, filter_of
from reconciler.diff.shown import shortened
from reconciler.diff.timeline import timeline
from reconciler.durations import now_us

_UNEXPLAINED_SAMPLED = 20
_CHANGED_SAMPLED = 8
_LONE_SAMPLED = 3


def summarise(
    selection: Selection, differences: Differences, limit: float | None, notes: Notes, redaction: Redaction
) -> Report:
    totals, counts = differences.totals, differences.counts
    diff_count = counts.total()
    explanations = explain(selection, differences, redaction)
    sampled = _sampled_keys(differences, explanations)
    examples = [found.keys[0] for column in explanations.columns.values() for found in column]
    samples = _samples(selection, differences, [*sampled, *examples], redaction)
    columns = [
        _changed_column(selection.old.compared[index].name, found, samples, notes)
        for index, found in explanations.columns.items()
    ]
    missing = [_explanation("missing", found, notes) for found in explanations.missing]
    states = [
        state for state in ("missing", "extra", "duplicate") if counts[state] and not (state == "missing" and missing)
    ]
    subjects = [*states, *["repeated"] * bool(totals.repeated_rows), *selection.left_out, *selection.unchecked]
    subjects += [*selection.only_in_old, *selection.only_in_new]
    accepted = {subject: note for subject in subjects if (note := notes.accepting(subject))}
    # With few rows, the chart would show their times.
    charted = (selection.old.scope or selection.new.scope) if diff_count and not redaction.on else None
    report = Report(
        passed=100 * diff_count <= Fraction(str(limit or 0)) * totals.keys,
        old_rows=totals.old_rows,
        new_rows=totals.new_rows,
        missing=counts["missing"],
        extra=counts["extra"],
        changed=counts["changed"],
        duplicate=counts["duplicate"],
        repeated_rows=totals.repeated_rows,
        repeated_keys=[redaction.key(key) for key in totals.repeated_keys],
        diff_count=diff_count,
        diff_percent=100 * diff_count / totals.keys if totals.keys else 0.0,
        max_diff_percent=limit,
        keys=totals.keys,
        null_keys=totals.null_keys,
        undated_keys=totals.undated,
        columns=sorted(columns, key=lambda column: [-rows for rows in column.standings.values()]),
        missing_explanations=missing,
        old=_origin(selection, "old", totals, redaction),
        new=_origin(selection, "new", totals, redaction),
        key=[column.name for column in selection.old.key],
        compared=[column.name for column in selection.old.compared],
        ignored=list(selection.ignored),
        left_out=list(selection.left_out),
        only_in_old=list(selection.only_in_old),
        only_in_new=list(selection.only_in_new),
        changed_types=_changed_types(selection.old, selection.new),
        since=None if selection.since_us is None else versions.iso(selection.since_us),
        until=None if selection.until_us is None else versions.iso(selection.until_us),
        precision=selection.precision,
        deletes_ignored=selection.deletes_ignored,
        timeline=timeline(differences, charted.name) if charted else None,
        samples=[samples[key] for key in sampled],
        gaps=list(_gaps(selection, totals, accepted)),
        notes=notes.text,
        accepted=accepted,
        unused_notes=notes.unused if notes.text else [],
        redacted=redaction.on,
        generated_at=versions.iso(now_us() // versions.SECOND * versions.SECOND),
    )
    report = replace(report, outcome=outcome.outcome_of(report))
    return replace(report, verdict=outcome.verdict(report))


def _gaps(selection: Selection, totals: Totals, accepted: Container[str]) -> Iterator[Gap]:
    tables = selection.old.table, selection.new.table
    narrowed = filter_of(selection.old.table) or any(table.query for table in tables)
    if not totals.keys and (narrowed or totals.old_read or (selection.has_window and totals.new_read)):
        by = "the window" if selection.has_window else "the query or the filter"
        yield Gap("nothing_compared", f"{by} left no row, so nothing was compared")
    unchecked = {name: why for name, why in selection.unchecked.items() if name not in accepted}
    for reason in dict.fromkeys(unchecked.values()):
        first, *others = (name for name, why in unchecked.items() if why == reason)
        more = f", like {wording.listed(others, most=4)}" if others else ""
        yield Gap("ignored_column", f"{first} {reason}{more}, and no note accepts that")
    if totals.undated:
        rows = wording.counted(totals.undated, "row has", "rows have")
        yield Gap("undated_rows", f"{rows} no time, and so no place in the window")


def _sampled_keys(differences: Differences, explanations: Explanations) -> list[Key]:
    """The unexplained rows first. Of several explanations, one row of each comes before a second of any."""

    def in_turns(found: list[Explained], most: int) -> list[Key]:
        turns = dict.fromkeys(
            key for turn in zip_longest(*(one.keys for one in found)) for key in turn if key is not None
        )
        picked = set(list(turns)[:most])
        return [key for one in found for key in one.keys if key in picked]

    changed = sorted((one for column in explanations.columns.values() for one in column), key=lambda one: -one.rows)
    chosen = in_turns([one for one in changed if one.severity == "unexplained"], _UNEXPLAINED_SAMPLED)
    for state, most in (("missing", _LONE_SAMPLED), ("extra", _LONE_SAMPLED), ("duplicate", CONFLICTS_SAMPLED)):
        if differences.counts[state]:
            query = f"FROM differences ANTI JOIN row_explanations USING (key) SELECT key WHERE state = '{state}'"
            chosen += [key for (key,) in differences.db.execute(f"{query} ORDER BY key LIMIT {most}").fetchall()]
    chosen += in_turns([one for one in changed if one.severity != "unexplained"], _CHANGED_SAMPLED)
    chosen += in_turns([one for one in explanations.missing if one.severity != "unexplained"], _LONE_SAMPLED)
    return list(dict.fromkeys(chosen))


def _samples(
    selection: Selection, differences: Differences, wanted: list[Key], redaction: Redaction
) -> dict[Key, Sample]:
    if not wanted:
        return {}
    db, pairs, names = differences.db, matches_of(selection), [column.name for column in selection.old.compared]
    is_wanted = "key IN (SELECT unnest(?::BLOB[]))"
    query = f"SELECT key, position, kind FROM row_explanations WHERE {is_wanted}"
    kinds = {(key, position): kind for key, position, kind in db.execute(query, [wanted]).fetchall()}
    fields = ", ".join(f"[{', '.join(value_of(w, i, pair) for i, pair in enumerate(pairs))}]" for w in SIDES)
    samples = {}
    query = f"SELECT key, state, {fields} FROM differences WHERE {is_wanted}"
    for key, state, before, after in db.execute(query, [wanted]).fetchall():
        old: list[Row] = [] if state == "extra" else [before]
        new: list[Row] = [] if state == "missing" else [after]
        changed = [index for index in range(len(names)) if (key, index) in kinds]
        explained = [kinds.get((key, position), UNEXPLAINED) for position in changed or [MISSING_ROW]]
        if state == "duplicate":
            old, new = (differences.totals.conflicts[key, which] for which in SIDES)
            changed = [i for i in range(len(names)) if any(len({row[i] for row in rows}) > 1 for rows in (old, new))]
        columns = zip(zip(*old, *new, strict=True), pairs, strict=False)
        cut = [shortened(values, as_json=pair.domain is Domain.JSON) for values, pair in columns]
        rows = [
            {name: redaction.value(cut[i][row]) for i, name in enumerate(names)} for row in range(len(old) + len(new))
        ]
        shown = redaction.key(key) if selection.old.key else []
        samples[key] = Sample(shown, state, [names[i] for i in changed], rows[: len(old)], rows[len(old) :], explained)
    return samples


def _changed_column(name: str, found: list[Explained], samples: dict[Key, Sample], notes: Notes) -> ChangedColumn:
    explanations = []
    for explained in found:
        sample = samples[explained.keys[0]]
        example = Example(sample.key, sample.old[0][name], sample.new[0][name])
        explanations.append(replace(_explanation(name, explained, notes), example=example))
    explanations.sort(key=lambda explanation: STANDINGS.index(explanation.standing))
    return ChangedColumn(name, sum(explained.rows for explained in found), explanations)


def _explanation(subject: str, found: Explained, notes: Notes) -> Explanation:
    offset = None
    if found.kind == "time_shift":
        seconds = Fraction(int(found.details[0]), versions.SECOND)
        offset = int(seconds) if seconds.denominator == 1 else float(seconds)
    note = notes.accepting(subject, found.kind)
    accepted = note is not None or found.severity == "harmless"
    return Explanation(found.kind, found.rows, found.text, found.severity, accepted, note, offset)


def _origin(selection: Selection, which: Which, totals: Totals, redaction: Redaction) -> Origin:
    side: Side = getattr(selection, which)
    table = side.table
    return Origin(
        url=str(getattr(selection, f"{which}_address")),
        table=None if table.query else f"{table.schema}.{table.name}",
        query=redaction.value(table.query),
        window_column=side.scope.name if side.scope and selection.has_window else None,
        latest_by=side.latest_by.name if side.latest_by else None,
        deleted_when=side.deleted_when.name if side.deleted_when else None,
        rows_read=getattr(totals, f"{which}_read"),
        repeated_rows=getattr(totals, f"{which}_repeats"),
        where=redaction.value(filter_of(table)),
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
