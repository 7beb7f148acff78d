"""The verdict on a table that has no key. A scan races with writes, so only what two scans both show is a finding."""

from typing import Final, NamedTuple

from reconciler.verdict.observations import RowSurplus, Swept
from reconciler.verdict.records import EXTRA, MISSING, STATES, UNVERIFIED, LastSweep, RowCountDifference, SampleRow

SAMPLE_ROWS: Final = 3
"""Of each side."""


class _Lasting(NamedTuple):
    rows: int
    digests: list[int]
    in_doubt: bool
    """Both scans show a surplus of some row, but writes between them could explain it."""


def judge(known: RowCountDifference | None, first: LastSweep | None, second: Swept) -> RowCountDifference | None:
    known, now = known or RowCountDifference(), second.surpluses or _from_counts(second)
    if not any(surplus.rows for surplus in now):
        return None
    if first is None or not known.confirming:
        listed = tuple(RowSurplus(surplus.rows, surplus.listed) for surplus in now)
        since = known.since or second.at
        return RowCountDifference(
            known.verdict, known.rows, since, True, known.muted_until, known.also_extra, known.samples, listed
        )
    missing, extra = map(_lasting, known.first_scan or _from_counts(first), now)
    found = RowCountDifference(MISSING, missing.rows, known.since, also_extra=extra.rows)
    if not missing.rows:
        found.verdict, found.rows, found.also_extra = EXTRA, extra.rows, 0
    if not found.rows:
        found.verdict, found.rows = (
            UNVERIFIED,
            sum(s.rows for s, of in zip(now, (missing, extra), strict=True) if of.in_doubt),
        )
    if (found.verdict, found.rows, found.also_extra) == (known.verdict, known.rows, known.also_extra):
        found.muted_until = known.muted_until
    found.samples = [*_samples(MISSING, missing, now[0]), *_samples(EXTRA, extra, now[1])]
    return found if found.rows else None


def _from_counts(sweep: Swept | LastSweep) -> tuple[RowSurplus, ...]:
    """With no column to compare, all rows are alike."""
    counts = sweep.source_rows, sweep.warehouse_rows
    return tuple(
        RowSurplus(own - other, {0: (own, other)}) if own > other else RowSurplus(0)
        for own, other in (counts, counts[::-1])
    )


def _lasting(first: RowSurplus, second: RowSurplus) -> _Lasting:
    """Of each row: the fewest copies that one side had in either scan, less the most that the other had."""
    shared = [digest for digest in second.listed if digest in first.listed]
    both = {digest: (first.listed[digest], second.listed[digest]) for digest in shared}
    kept = {digest: min(a[0], b[0]) - max(a[1], b[1]) for digest, (a, b) in both.items()}
    kept = {digest: rows for digest, rows in kept.items() if rows > 0}
    # A long surplus is listed only up to some digest. That is a random sample, and the same one in both scans.
    limits = [max(surplus.listed) for surplus in (first, second) if _listed_rows(surplus) < surplus.rows]
    if not limits:
        return _Lasting(sum(kept.values()), list(kept), bool(shared))
    sampled = _listed_rows(second, min(limits))
    rows = min(first.rows, second.rows * sum(kept.values()) // max(sampled, 1))
    return _Lasting(rows, list(kept), bool(first.rows and second.rows))


def _listed_rows(surplus: RowSurplus, through: int = 2**63) -> int:
    return sum(copies - paired for digest, (copies, paired) in surplus.listed.items() if digest <= through)


def _samples(state: int, lasting: _Lasting, surplus: RowSurplus) -> list[SampleRow]:
    shown = [surplus.values[digest] for digest in lasting.digests if digest in surplus.values]
    return [SampleRow(STATES[state], values) for values in shown[:SAMPLE_ROWS]]
