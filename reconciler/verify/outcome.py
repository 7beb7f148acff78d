"""From all that a run found to its outcome, and the one sentence that says why."""

from msgspec.structs import replace

from reconciler.diff.model import Outcome
from reconciler.diff.wording import printable
from reconciler.spelling import counted
from reconciler.verify.model import Evidence, TableEvidence


def concluded(evidence: Evidence, writes_stopped: bool = False) -> Evidence:
    """The user's word stands in where stillness cannot be shown, and never against a write that was seen."""
    answers = {position.still for position in evidence.positions.values()}
    shown = False if False in answers else True if answers == {True} else None
    on_word = writes_stopped and None in answers and shown is None
    evidence = replace(evidence, source_still=on_word or shown, still_on_users_word=on_word)
    outcome, reason = _judge(evidence)
    return replace(evidence, outcome=outcome, reason=printable(reason))


def why(table: TableEvidence) -> list[str]:
    """Empty for a table that is equal."""
    details = [one.detail for one in table.findings] + [gap.detail for gap in table.gaps]
    return details + ([table.error] if table.error else [])


def _judge(evidence: Evidence) -> tuple[Outcome, str]:
    tables = evidence.tables
    if not evidence.finished:
        return (
            "incomplete",
            f"The run has not finished: it is still going, or it stopped after {counted(len(tables), 'table')}.",
        )
    for name, position in evidence.positions.items():
        # Any difference may then be a change that is still on its way.
        if position.still is False:
            return "incomplete", f"The source of {name} moved during the run: {position.evidence}."
    if differing := [table for table in tables if table.outcome == "different"]:
        return "different", _first_of(differing, tables, "differs", "differ")
    if evidence.problems:
        return "incomplete", f"Not everything could be compared: {evidence.problems[0]}."
    if unseen := [table for table in tables if table.outcome == "incomplete"]:
        return "incomplete", _first_of(unseen, tables, "was not fully compared", "were not fully compared")
    for name, position in evidence.positions.items():
        if not position.still and not evidence.still_on_users_word:
            return "incomplete", (
                f"No difference was found, but nothing shows that the source of {name} stood still: "
                f"{position.evidence}; if you know that writes have stopped, add --writes-stopped."
            )
    rows = sum(table.report.old_rows for table in tables if table.report)
    which = counted(len(tables), "named table" if evidence.named_tables else "table")
    limits = ", apart from what is listed as not compared" if has_limits(evidence) else ""
    still = "the user states that writes had stopped" if evidence.still_on_users_word else "the source stood still"
    return "equal", f"The copy is equal in {which} and {counted(rows, 'row')}{limits}, and {still}."


def has_limits(evidence: Evidence) -> bool:
    return bool(evidence.not_compared) or any(table.blind_spots for table in evidence.tables)


def _first_of(some: list[TableEvidence], tables: list[TableEvidence], one: str, many: str) -> str:
    verb = f"{many}, such as" if some[1:] else f"{one},"
    return f"{len(some):,} of {counted(len(tables), 'table')} {verb} {some[0].table}: {why(some[0])[0]}."
