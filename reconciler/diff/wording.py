"""The sentences and tables of a report, which every format shares. Nothing here is escaped for any of them."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.diff.model import STANDINGS, Explanation, Origin, Report, Sample
from reconciler.spelling import counted as counted

MEANINGS = {
    "identical": "The same on both sides",
    "missing": "Only in old",
    "extra": "Only in new",
    "changed": "On both sides, with different values",
    "duplicate": "Conflicting rows under one key",
    "repeated": "Extra copies of a row",
}
STANDING_LABELS = {"unexplained": "Not explained", "harmful": "Cause known, not accepted", "accepted": "Accepted"}
DECISIONS = ("Approved", "Approved, with conditions", "Not approved")
_CONTEXT_COLUMNS, _LONE_COLUMNS = 1, 4
_PRECISIONS = {"s": "the second", "ms": "the millisecond", "us": "the microsecond"}


class Cell(NamedTuple):
    text: str
    null: bool = False


class Line(NamedTuple):
    """One column of a sample row."""

    column: str
    changed: bool
    explanation: str
    old: list[Cell]
    """None of them if the side has no such row, and several if its rows conflict."""
    new: list[Cell]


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


def sides(report: Report) -> list[tuple[str, str, str]]:
    """Each fact about the two sides: its name, old's and new's."""

    def facts(origin: Origin, rows: int) -> dict[str, str | None]:
        return {
            "Database": origin.url,
            "Table": origin.table,
            "Query": origin.query and " ".join(origin.query.split()),
            "Filter": origin.where,
            "Window on": origin.window_column,
            "Row kept per key": origin.latest_by and f"the latest by {origin.latest_by}",
            "Deleted when": origin.deleted_when and f"{origin.deleted_when} is set",
            "Rows read": f"{origin.rows_read:,}",
            "Repeated rows": f"{origin.repeated_rows:,}" if origin.repeated_rows else None,
            "Rows compared": f"{rows:,}",
        }

    old, new = facts(report.old, report.old_rows), facts(report.new, report.new_rows)
    return [(name, printable(old[name] or "-"), printable(new[name] or "-")) for name in old if old[name] or new[name]]


def scope(report: Report) -> list[tuple[str, str]]:
    bounds = [f"{word} {moment(at)}" for word, at in (("from", report.since), ("before", report.until)) if at]

    def noted(names: list[str]) -> str:
        return ", ".join(f"{n} (accepted: {report.accepted[n]})" if n in report.accepted else n for n in names)

    facts = {
        "Rows matched by": ", ".join(report.key) or "all their values, as there is no key",
        "Window": ", ".join(bounds),
        "Times compared to": report.precision and _PRECISIONS[report.precision],
        "Deletes": "not checked, so rows that only new has are left out" if report.deletes_ignored else None,
        "Columns compared": ", ".join(report.compared) or "none but the key",
        "Columns left out": noted(report.ignored),
        "Columns only in old": noted(report.only_in_old),
        "Columns only in new": noted(report.only_in_new),
        "Changed types": "; ".join(f"{change.name}: {change.old} → {change.new}" for change in report.changed_types),
        "Some repeated keys": "; ".join(map(key, report.repeated_keys)),
        "Values": "hidden, and each key is replaced by a token" if report.redacted else None,
    }
    return [(name, printable(text)) for name, text in facts.items() if text]


def counts(report: Report) -> list[tuple[str, int, str, str]]:
    """Each state, with its rows, their share and its meaning."""
    rows = {state: getattr(report, state, report.keys - report.diff_count) for state in MEANINGS}
    rows["repeated"] = report.repeated_rows
    notes = {state: f". Accepted: {printable(note)}" for state, note in report.accepted.items()}
    return [(state, n, percent(n, report.keys), MEANINGS[state] + notes.get(state, "")) for state, n in rows.items()]


def label(kind: str) -> str:
    return plain(kind)[0].upper() + plain(kind)[1:]


def plain(kind: str) -> str:
    return kind.replace("_", " ").replace("null", "NULL").replace("toast", "TOAST")


def standing(explanation: Explanation) -> str:
    if explanation.note:
        return f"Accepted: {printable(explanation.note)}"
    return "Harmless" if explanation.accepted else "Not accepted"


def explanations(report: Report) -> list[tuple[str, list[Explanation]]]:
    """By column, with the missing rows as one more. The worst come first."""
    groups = [(printable(column.name), column.explanations) for column in report.columns]
    groups += [("(missing rows)", report.missing_explanations)] if report.missing_explanations else []
    return sorted(groups, key=lambda group: min(STANDINGS.index(one.standing) for one in group[1]))


def sample_title(report: Report, sample: Sample) -> str:
    return f"{printable(', '.join(report.key))} {key(sample.key)}" if report.key else "A row"


def sample_state(sample: Sample) -> str:
    return sample.state if sample.state == "changed" else f"{sample.state}, {plain(sample.explanations[0])}"


def sample_lines(report: Report, sample: Sample) -> list[Line]:
    """Every column that differs, and then a few that tell which row this is."""
    kinds = dict(zip(sample.changed, sample.explanations, strict=True)) if sample.state == "changed" else {}
    others = [name for name in report.compared if name not in sample.changed]
    if report.key:
        others = others[: 0 if report.redacted else _CONTEXT_COLUMNS if sample.changed else _LONE_COLUMNS]

    def line(name: str) -> Line:
        old, new = ([Cell(value(row[name]), row[name] is None) for row in rows] for rows in (sample.old, sample.new))
        return Line(printable(name), name in sample.changed, plain(kinds.get(name, "")), old, new)

    return [line(name) for name in (*sample.changed, *others)]


def samples_caption(report: Report) -> str:
    return (
        f"{len(report.samples):,} of {report.diff_count:,}, the unexplained first. Some unchanged columns may be left "
        "out. A .csv or .jsonl file from diff --out has every row, whole."
    )


def listed(items: list[str], most: int = 10) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
