"""A report's outcome, and the sentences that say why. Nothing here is escaped for any format."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from reconciler.diff.model import Explanation, Outcome, Report
from reconciler.diff.wording import listed, percent, plain, printable
from reconciler.spelling import counted


def outcome_of(report: Report) -> Outcome:
    """Neither a limit nor a note makes a difference go away."""
    if report.diff_count or report.repeated_rows or report.only_in_old or report.only_in_new:
        return "different"
    return "incomplete" if report.gaps else "equal"


def tone(report: Report) -> str:
    """`good`, `fair` or `bad`. Only a whole table that is equal is good."""
    if report.outcome == "different":
        within_limit = report.max_diff_percent is not None and report.passed and not any(_structural(report))
        return "fair" if within_limit or not any(_unaccepted(report)) else "bad"
    return "good" if report.outcome == "equal" and report.keys and not limits(report) else "fair"


def headline(report: Report) -> str:
    """The one sentence that says why."""
    if report.diff_count:
        return _rows_that_differ(report)
    if causes := list(_structural(report)):
        return f"No value differs, but {listed(causes)}."
    if report.gaps:
        return f"No difference was found, but {printable(report.gaps[0].detail)}."
    if not report.keys:
        return "Neither side has any rows, so nothing was compared."
    within = f", {listed(limits(report))}" if limits(report) else ""
    what = "rows" if report.compared else "keys"
    return f"Old and new hold the same {what}{within}: no difference in {counted(report.keys, 'row')}."


def summary(report: Report) -> list[str]:
    """What follows the headline."""
    parts = [
        (report.changed, "has changed values", "have changed values"),
        (report.missing, "is missing from new", "are missing from new"),
        (report.extra, "is only in new", "are only in new"),
        (report.duplicate, "has conflicting copies", "have conflicting copies"),
    ]
    found = [counted(number, f"row {one}", f"rows {many}") for number, one, many in parts if number]
    sentences = [listed(found) + "."] if found else []
    if report.diff_count:
        if not report.key:
            sentences.append("There is no key, so a changed row counts once as missing and once as extra.")
        sentences += [f"Also, {cause}." for cause in _structural(report)]
    sentences += _by_severity(report)
    if report.outcome == "different" and not any(_unaccepted(report)):
        sentences.append("Every difference is harmless, or accepted by a note.")
    sentences += [f"Note that {printable(gap.detail)}." for gap in report.gaps[report.outcome == "incomplete" :]]
    if report.null_keys:
        sentences.append(f"{counted(report.null_keys, 'key holds', 'keys hold')} a NULL, matched like any value.")
    if report.unused_notes:
        sentences.append(f"These notes accept nothing here: {printable(listed(report.unused_notes))}.")
    return sentences


def verdict(report: Report) -> str:
    return " ".join([headline(report), *summary(report)])


def _rows_that_differ(report: Report) -> str:
    share, limit = percent(report.diff_count, report.keys), report.max_diff_percent
    beside_limit = ""
    if limit is not None:
        share = _share_beside(report, Decimal(str(limit)))
        beside_limit = (
            f", which is {'within' if report.passed else 'over'} the limit of {Decimal(str(limit)).normalize():f}%"
        )
    verb = "differs" if report.diff_count == 1 else "differ"
    found = f"{report.diff_count:,} of {counted(report.keys, 'row')} {verb} ({share}){beside_limit}"
    if report.key and report.missing and report.extra and report.missing + report.extra == report.keys:
        return (
            f"{found}: old and new share no key, so check that {printable(', '.join(report.key))} is the same in both."
        )
    return f"{found}."


def _share_beside(report: Report, limit: Decimal) -> str:
    """With as many digits as it takes to show on which side of the limit the share lies."""
    usual, share = percent(report.diff_count, report.keys), Decimal(100 * report.diff_count) / report.keys
    if usual[0].isdigit() and (Decimal(usual[:-1]) <= limit) == report.passed:
        return usual
    roundings = (round(share, places) for places in range(3, 25))
    shown = next((one for one in roundings if 0 < one < 100 and (one <= limit) == report.passed), share)
    return f"{shown.normalize():f}%"


def _structural(report: Report) -> Iterator[str]:
    if report.repeated_rows:
        side = "new" if report.new.repeated_rows >= report.old.repeated_rows else "old"
        where = "one side" if report.old.repeated_rows and report.new.repeated_rows else side
        yield f"{where} holds {counted(report.repeated_rows, 'repeated row')}, as when rows are loaded twice"
    for side, names in (("old", report.only_in_old), ("new", report.only_in_new)):
        if names:
            yield f"only {side} has the column{'s' if names[1:] else ''} {printable(listed(names, most=4))}"


def limits(report: Report) -> list[str]:
    """What the user chose not to compare."""
    applying = {
        "in this window": report.since or report.until,
        "under the filter": report.old.where or report.new.where,
        f"leaving out {printable(listed(report.left_out, most=4))}" if report.left_out else "": report.left_out,
        "with deletes not checked": report.deletes_ignored,
    }
    return [limit for limit, applies in applying.items() if applies]


def _explanations(report: Report) -> Iterator[tuple[str, Explanation]]:
    for column in report.columns:
        yield from ((column.name, explanation) for explanation in column.explanations)
    yield from (("missing rows", explanation) for explanation in report.missing_explanations)


def _unaccepted(report: Report) -> Iterator[bool]:
    yield from (not explanation.accepted for _, explanation in _explanations(report))
    yield from (name not in report.accepted for name in (*_unexplained_rows(report), *report.only_in_old))
    yield from (name not in report.accepted for name in report.only_in_new)
    yield bool(report.repeated_rows) and "repeated" not in report.accepted


def _unexplained_rows(report: Report) -> dict[str, int]:
    """By state, those that no explanation counts."""
    missing = 0 if report.missing_explanations else report.missing
    rows = {"missing": missing, "extra": report.extra, "duplicate": report.duplicate}
    return {state: number for state, number in rows.items() if number}


def _by_severity(report: Report) -> Iterator[str]:
    """The worst comes first. Without explanations, the counts have said it all."""
    unexplained: list[str] = []
    groups: dict[str, Counter[str]] = {"Cause known, but not accepted": Counter(), "Accepted": Counter()}
    open_causes, accepted = groups.values()
    values: Counter[str] = Counter()
    for name, explanation in _explanations(report):
        if explanation.accepted:
            accepted[f"{plain(explanation.kind)} in {printable(name)}"] += explanation.rows
        elif explanation.severity == "harmful":
            open_causes[f"{plain(explanation.kind)} in {printable(name)}"] += explanation.rows
        elif explanation.example:
            values[printable(name)] += explanation.rows
        else:
            unexplained.append(counted(explanation.rows, "missing row"))
    if values:
        unexplained.insert(0, f"{counted(values.total(), 'changed value')}, in {listed(list(values), most=4)}")
    if unexplained or open_causes or accepted:
        rows = _unexplained_rows(report).items()
        unexplained += [counted(number, f"{state} row") for state, number in rows if state not in report.accepted]
    if unexplained:
        yield f"Not explained: {'; '.join(unexplained)}."
    for heading, kinds in groups.items():
        if kinds:
            yield f"{heading}: {listed([f'{kind} ({rows:,})' for kind, rows in kinds.most_common()], most=5)}."
