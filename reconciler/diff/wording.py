"""The sentences and tables of a report, which every format shares. Nothing here is escaped for any of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.diff.model import UNEXPLAINED, Origin, Report, Sample

MEANINGS = {
    "identical": "The same on both sides",
    "missing": "Only in old",
    "extra": "Only in new",
    "changed": "On both sides, with different values",
    "duplicate": "Conflicting rows under one key",
}
DECISIONS = ("Approved", "Approved, with conditions", "Not approved")
_PRECISIONS = {"s": "the second", "ms": "the millisecond", "us": "the microsecond"}


class Cell(NamedTuple):
    text: str
    changed: bool = False
    null: bool = False


class Line(NamedTuple):
    side: str
    cells: list[Cell] | None
    """None if the side has no such row."""


class Pair(NamedTuple):
    key: str
    state: str
    lines: list[Line]


class SampleTable(NamedTuple):
    columns: list[str]
    pairs: list[Pair]


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def percent(part: int, whole: int) -> str:
    """Never rounds some to none, or nearly all to all."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.001:
        return "<0.001%"
    if 99.99 < share < 100:
        return ">99.99%"
    return f"{share:.{3 if share < 0.1 else 2}f}".rstrip("0").rstrip(".") + "%"


def printable(text: str) -> str:
    """Control and invisible characters are spelt out: they would move a cursor, or hide a difference."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def value(text: str | None) -> str:
    """Quoted where it could be mistaken for another value."""
    if text is None:
        return "NULL"
    unclear = text in ("", "NULL") or text != text.strip() or "  " in text
    return f'"{printable(text)}"' if unclear else printable(text)


def key(parts: Sequence[str | None]) -> str:
    return ", ".join(map(value, parts))


def moment(iso: str) -> str:
    return iso.removesuffix("Z").removesuffix(".000000").removesuffix("T00:00:00").replace("T", " ") + " UTC"


def title(report: Report) -> str:
    old, new = (printable(origin.table or "a query") for origin in (report.old, report.new))
    return old if old == new and report.old.table else f"{old} → {new}"


def headline(report: Report) -> str:
    if not report.keys:
        where = " in this window" if report.since or report.until else ""
        return f"Neither side has any rows{where}, so nothing was compared."
    if not report.diff_count:
        what = "keys" if not report.compared else "rows"
        return f"Old and new hold the same {what}: no difference in {counted(report.keys, 'row')}."
    verb = "differs" if report.diff_count == 1 else "differ"
    share = percent(report.diff_count, report.keys)
    found = f"{report.diff_count:,} of {counted(report.keys, 'row')} {verb} ({share})"
    if report.max_diff_percent is None:
        return f"{found}."
    return f"{found}, which is {'within' if report.passed else 'over'} the limit of {report.max_diff_percent:g}%."


def summary(report: Report) -> list[str]:
    """What follows the headline."""
    parts = [
        (report.changed, "has changed values", "have changed values"),
        (report.missing, "is missing from new", "are missing from new"),
        (report.extra, "is only in new", "are only in new"),
        (report.duplicate, "has conflicting copies", "have conflicting copies"),
    ]
    found = [counted(number, f"row {one}", f"rows {many}") for number, one, many in parts if number]
    sentences = [_listed(found) + "."] if found else []
    sentences += _reasons(report)
    if lone := len(report.only_in_old) + len(report.only_in_new):
        sentences.append(f"{counted(lone, 'column is', 'columns are')} on one side only, and not compared.")
    if report.null_keys:
        sentences.append(f"{counted(report.null_keys, 'key holds', 'keys hold')} a NULL, matched like any value.")
    if report.undated_keys:
        sentences.append(f"{counted(report.undated_keys, 'row has', 'rows have')} no time, and no place in the window.")
    return sentences


def _reasons(report: Report) -> Iterator[str]:
    """What is not explained comes last, where it is not overlooked."""
    reasons: Counter[str] = Counter()
    for explanation in (one for column in report.columns for one in column.explanations):
        reasons[explanation.kind] += explanation.rows
    values, left = reasons.total(), reasons.pop(UNEXPLAINED, 0)
    if reasons:
        kinds = _listed([f"{_plain(kind)} ({rows:,})" for kind, rows in reasons.most_common()], most=4)
        yield f"Explained{'' if left else ', in every changed value'}: {kinds}."
    if late := sum(one.rows for one in report.missing_explanations if one.kind != UNEXPLAINED):
        yield f"{counted(late, 'missing row is', 'missing rows are')} newer than anything that new has loaded yet."
    rows = {"missing row": report.missing - late, "extra row": report.extra, "duplicate key": report.duplicate}
    rest = [counted(number, name) for name, number in rows.items() if number]
    if left:
        names = _listed([printable(column.name) for column in report.columns if column.unexplained], most=4)
        rest.append(f"{left:,} of {counted(values, 'changed value')}, in {names}")
    # Otherwise the sentence before has said it all.
    if rest and (values or late):
        yield f"Not explained: {'; '.join(rest)}."


def verdict(report: Report) -> str:
    return " ".join([headline(report), *summary(report)])


def status(report: Report) -> tuple[str, str]:
    """A tone (good, fair or bad) and a label."""
    if not report.keys:
        return "fair", "Nothing to compare"
    if not report.diff_count:
        return "good", "No differences"
    if report.passed:
        return "fair", "Within the limit"
    return "bad", "Differences found" if report.max_diff_percent is None else "Over the limit"


def sides(report: Report) -> list[tuple[str, str, str]]:
    """Each fact about the two sides: its name, old's and new's."""

    def facts(origin: Origin, rows: int) -> dict[str, str | None]:
        return {
            "Database": origin.url,
            "Table": origin.table,
            "Query": origin.query and " ".join(origin.query.split()),
            "Window on": origin.window_column,
            "Row kept per key": origin.latest_by and f"the latest by {origin.latest_by}",
            "Deleted when": origin.deleted_when and f"{origin.deleted_when} is set",
            "Rows read": f"{origin.rows_read:,}",
            "Rows compared": f"{rows:,}",
        }

    old, new = facts(report.old, report.old_rows), facts(report.new, report.new_rows)
    return [(name, printable(old[name] or "-"), printable(new[name] or "-")) for name in old if old[name] or new[name]]


def scope(report: Report) -> list[tuple[str, str]]:
    bounds = [f"{word} {moment(at)}" for word, at in (("from", report.since), ("before", report.until)) if at]
    facts = {
        "Rows matched by": ", ".join(report.key),
        "Window": ", ".join(bounds),
        "Times compared to": report.precision and _PRECISIONS[report.precision],
        "Deletes": "not checked, so rows that only new has are left out" if report.deletes_ignored else None,
        "Columns compared": ", ".join(report.compared) or "none but the key",
        "Columns left out": ", ".join(report.ignored),
        "Columns only in old": ", ".join(report.only_in_old),
        "Columns only in new": ", ".join(report.only_in_new),
        "Changed types": "; ".join(f"{change.name}: {change.old} → {change.new}" for change in report.changed_types),
    }
    return [(name, printable(text)) for name, text in facts.items() if text]


def counts(report: Report) -> list[tuple[str, int, str, str]]:
    """Each state, with its rows, their share and its meaning."""
    rows = {state: getattr(report, state, report.keys - report.diff_count) for state in MEANINGS}
    return [(state, number, percent(number, report.keys), MEANINGS[state]) for state, number in rows.items()]


def label(kind: str) -> str:
    return _plain(kind)[0].upper() + _plain(kind)[1:]


def _plain(kind: str) -> str:
    return kind.replace("_", " ").replace("null", "NULL").replace("toast", "TOAST")


def sample_tables(report: Report, width: int) -> Iterator[SampleTable]:
    """The samples in tables of at most `width` columns, which hold every changed cell and fit a page."""
    shown: set[str] = set()
    waiting: list[Sample] = []
    for sample in report.samples:
        for start in range(0, len(sample.changed) or 1, width):
            needed = set(sample.changed[start : start + width])
            if len(shown | needed) > width:
                yield _sample_table(report, waiting, shown, width)
                shown, waiting = set(), []
            shown |= needed
            waiting.append(sample)
    if waiting:
        yield _sample_table(report, waiting, shown, width)


def _sample_table(report: Report, samples: list[Sample], needed: set[str], width: int) -> SampleTable:
    changed = {name for sample in samples for name in sample.changed}
    context = [name for name in report.compared if name not in changed][: width - len(needed)]
    columns = [name for name in report.compared if name in needed or name in context]

    def lines(sample: Sample) -> Iterator[Line]:
        for side, rows in (("old", sample.old), ("new", sample.new)):
            if not rows:
                yield Line(side, None)
            for row in rows:
                yield Line(side, [Cell(value(row[c]), c in sample.changed, row[c] is None) for c in columns])

    pairs = [Pair(key(sample.key), sample.state, list(lines(sample))) for sample in samples]
    return SampleTable([printable(name) for name in columns], pairs)


def _listed(items: list[str], most: int = 10) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
