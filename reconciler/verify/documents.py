"""The evidence as one HTML page or as JSON, and the facts that the page and the terminal share."""

from collections.abc import Callable

import yaml

from reconciler.diff import documents, wording
from reconciler.verify import outcome
from reconciler.verify.model import Evidence, Position, TableEvidence

TONES = {"different": "bad", "incomplete": "fair", "equal": "good"}


def as_html(evidence: Evidence) -> str:
    return documents.page(
        __package__,
        "evidence.html.j2",
        evidence,
        evidence=evidence,
        tables=worst_first(evidence),
        tones=TONES,
        why=outcome.why,
        facts=facts(evidence),
        not_compared=not_compared(evidence),
        config=yaml.safe_dump(evidence.config, sort_keys=False, allow_unicode=True),
    )


WRITERS: dict[str, Callable[[Evidence], str]] = {".html": as_html, ".json": documents.as_json}


def worst_first(evidence: Evidence) -> list[TableEvidence]:
    return sorted(evidence.tables, key=lambda table: list(TONES).index(table.outcome))


def facts(evidence: Evidence) -> list[tuple[str, str]]:
    outcomes = [table.outcome for table in evidence.tables]
    reports = [table.report for table in evidence.tables if table.report]
    rows = sum(report.old_rows for report in reports), sum(report.new_rows for report in reports)
    found = {
        "Tables": ", ".join(f"{outcomes.count(word):,} {word}" for word in TONES if word in outcomes) or "none",
        "Asked for": ", ".join(evidence.named_tables),
        "Rows compared": "{:,} in the source, {:,} in the warehouse".format(*rows),
        **{f"Source of {name}": _stillness(evidence, position) for name, position in evidence.positions.items()},
        "Problems": "; ".join(evidence.problems),
        "Notes that accept nothing": ", ".join(evidence.unused_notes),
        "Values": "hidden, and each key is replaced by a token" if evidence.redacted else "",
        "Started": wording.moment(evidence.started_at),
        "Ended": wording.moment(evidence.ended_at) if evidence.ended_at else "not finished",
        "Version": f"cdc-reconciler {evidence.version}",
    }
    return [(wording.printable(name), wording.printable(text)) for name, text in found.items() if text]


def not_compared(evidence: Evidence) -> list[tuple[str, str]]:
    left_out = [(table.table, f"compared, but {spot}") for table in evidence.tables for spot in table.blind_spots]
    left_out += [(table.table, table.reason) for table in evidence.not_compared]
    return [(wording.printable(name), wording.printable(reason)) for name, reason in left_out]


def _stillness(evidence: Evidence, position: Position) -> str:
    unknown = "Stood still on the user's word alone" if evidence.still_on_users_word else "Not shown to stand still"
    answer = {True: "Stood still", False: "Moved", None: unknown}[position.still]
    log = f" Its log was at {position.before} before, and at {position.after} after." if position.before else ""
    return f"{answer}: {position.evidence}.{log}"
