"""The daily mail's words, as text and as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

import jinja2

from reconciler.history.entries import Calendar, Entry, worst_first
from reconciler.logs import printable, scrub
from reconciler.spelling import counted
from reconciler.status import verdicts
from reconciler.status.commands import command

# Mail readers cut a long message short, and the end of ours says what could not be checked.
MAX_ROWS = 25
_MAX_KEY_CHARACTERS = 120


@dataclass(frozen=True)
class Letter:
    subject: str
    text: str
    html: str


@dataclass(frozen=True)
class _Row:
    table: str
    percent: str
    count: str
    change: str
    trend: int
    findings: str
    samples: list[str]
    rows: str


def write_letter(
    day: date, entries: Sequence[Entry], yesterday: Sequence[Entry] | None, calendar: Calendar, notes: Sequence[str]
) -> Letter:
    """`notes` say what is in doubt beyond any one table. With `yesterday` None, no change is claimed or denied."""
    before = {entry.table: entry for entry in yesterday or ()}
    no_trend = "not known" if yesterday is None else "no record"
    entries = worst_first(entries)
    diverged = sorted((entry for entry in entries if entry.diff_count), key=lambda entry: entry.new)
    unchecked = [entry for entry in entries if entry.problem]
    clean = [entry for entry in entries if entry.verdict == "ok"]
    headline = _headline(entries, diverged, unchecked, bool(notes))
    context = {
        "day": day,
        "headline": headline,
        "tone": "bad"
        if diverged
        else "doubt"
        if unchecked or notes or not clean or len(clean) < len(entries)
        else "good",
        "notes": [printable(scrub(note)) for note in notes],
        "sections": [
            (title, [_row(entry, before.get(entry.table), no_trend) for entry in diverged if entry.new == new])
            for title, new in (("Diverged tables", False), ("New tables, which may still be loading", True))
        ],
        "unchecked": unchecked,
        "new_in_sync": [entry for entry in clean if entry.new],
        "with_mutes": [entry for entry in entries if entry.muted],
        "healed": [before[e.table] for e in clean if e.table in before and before[e.table].diff_count],
        "gone": sorted(before.keys() - {entry.table for entry in entries}),
        "clean": len(clean),
        "total": len(entries),
        "muted": sum(entry.muted for entry in entries),
        "command": diverged and command("stuck", diverged[0].table),
        "as_of": entries and calendar.show(min(entry.recorded_at for entry in entries)),
        "limit": MAX_ROWS,
    }
    text, html = (_templates().get_template(f"mail.{kind}.j2").render(context) for kind in ("txt", "html"))
    return Letter(f"[cdc-reconciler] {day}: {headline}", text, html)


def _headline(entries: Sequence[Entry], diverged: list[Entry], unchecked: list[Entry], in_doubt: bool) -> str:
    new = sum(entry.new for entry in diverged)
    parts = [
        len(diverged) > new and f"{counted(len(diverged) - new, 'table')} diverged",
        new and f"{counted(new, 'new table')} diverged",
        unchecked and f"{counted(len(unchecked), 'table')} not fully checked",
    ]
    if said := ", ".join(part for part in parts if isinstance(part, str)):
        return said
    if not entries:
        return "no table was checked"
    besides = " but muted ones" if any(entry.muted for entry in entries) else ""
    return f"no findings{besides} in {counted(len(entries), 'table')}" + (
        ", but not all could be checked" if in_doubt else ""
    )


def _row(entry: Entry, before: Entry | None, no_trend: str) -> _Row:
    trend = None if before is None or before.diff_count is None else (entry.diff_count or 0) - before.diff_count
    states = verdicts.show_tally({state: getattr(entry, state) or 0 for state in verdicts.FINDING_STATES})
    causes = verdicts.show_causes(entry.by_cause)
    source = "? rows" if entry.source_rows is None else counted(entry.source_rows, "row")
    warehouse = verdicts.show_count(entry.warehouse_rows)
    return _Row(
        table=entry.table,
        percent=verdicts.show_percent(entry.diff_percent),
        count=verdicts.show_count(entry.diff_count),
        change=no_trend if trend is None else f"{trend:+,}" if trend else "no change",
        trend=trend or 0,
        findings=f"{states} ({causes})" if causes else states,
        samples=[_shortened(verdicts.show_key(key)) for key in entry.sample_keys],
        rows=f"{source} in the source, {warehouse} in the warehouse" if entry.swept_at else "",
    )


def _shortened(key: str) -> str:
    return key if len(key) <= _MAX_KEY_CHARACTERS else f"{key[:_MAX_KEY_CHARACTERS]}… (cut short)"


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("reconciler.mail"),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["some"] = counted
    return templates
