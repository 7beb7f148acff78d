"""A table's findings, summed up: those that share a cause and a stretch of time or offsets are one incident."""

from collections.abc import Sequence

from reconciler.core.versions import SECOND, from_text, iso
from reconciler.durations import now_us
from reconciler.spelling import counted
from reconciler.status.advice import advise
from reconciler.status.commands import DEFAULT_URL
from reconciler.status.messages import Incident, OffsetRange
from reconciler.status.types import MAX_PAGE_SIZE, Service, StuckKey, StuckQuery, TableStatus
from reconciler.status.verdicts import FINDING_STATES

PAUSE_US = 300 * SECOND
"""A longer time with no finding ends an incident, unless the next finding is its partition's very next event."""
MOST_PER_CAUSE = 4
_MOST_RANGES_SHOWN = 3

_WHAT_HAPPENED = {
    "not_captured": "the change never reached the topic",
    "loader_behind": "the loader has not got that far",
    "not_loaded": "the change is on the topic, and no load followed",
    "lost_after_load": "the warehouse was right, and has changed since",
    "unknown": "the evidence does not say where the loss is",
}


def incidents(service: Service, status: TableStatus, url: str = DEFAULT_URL) -> list[Incident]:
    """Newest first. Only each cause's oldest page of findings is read; the rest join its last incident."""
    found = []
    for cause, total in status.by_cause.items():
        page = service.stuck(StuckQuery(table=status.table, cause=cause, limit=MAX_PAGE_SIZE))
        stretches = _stretches(page.keys)
        for stretch in stretches:
            unread = max(total - len(page.keys), 1) if page.next and stretch is stretches[-1] else 0
            found.append(_incident(service, status, cause, stretch, unread, url))
    return sorted(found, key=lambda incident: incident.since or "", reverse=True)


def _stretches(findings: Sequence[StuckKey]) -> list[list[StuckKey]]:
    stretches: list[list[StuckKey]] = []
    last_at, next_offsets = 0, set[tuple[str, int, int]]()
    for finding in findings:
        at, change = from_text(finding.since or ""), finding.change
        follows = change and (change.topic, change.partition, change.offset) in next_offsets
        if not stretches or (at - last_at > PAUSE_US and not follows):
            stretches.append([])
            next_offsets.clear()
        stretches[-1].append(finding)
        last_at = at
        if change:
            next_offsets.add((change.topic, change.partition, change.offset + 1))
    # The oldest are told as one, so that a slow leak does not become a long list.
    oldest = [finding for stretch in stretches[: 1 - MOST_PER_CAUSE] for finding in stretch]
    return [*([oldest] if oldest else []), *stretches[1 - MOST_PER_CAUSE :]]


def _incident(
    service: Service, status: TableStatus, cause: str, findings: list[StuckKey], unread: int, url: str
) -> Incident:
    states = {finding.state for finding in findings}
    if unread:
        states |= {state for state in FINDING_STATES if getattr(status, state)}
    rejected = all(finding.error for finding in findings)
    advice = advise(status.table, states, cause, rejected, url)
    incident = Incident(
        table=status.table,
        cause=cause,
        rows=len(findings) + unread,
        since=findings[0].since,
        until=None if unread else findings[-1].since,
        # With any other cause, a key's last event was loaded well or says nothing.
        offsets=_offsets(findings) if cause in ("not_loaded", "loader_behind") and not unread else [],
        next_step=advice.text,
        command=advice.command,
    )
    what = _WHAT_HAPPENED.get(cause, cause)
    if cause == "not_loaded" and rejected:
        what = f"the loader rejected {'it' if incident.rows == 1 else 'them'}"
    elif cause == "not_loaded" and _sink_has_passed(service, findings[0]):
        what = f"the sink committed and did not write {'it' if incident.rows == 1 else 'them'}"
    words = (counted(incident.rows, "row"), _show_offsets(incident.offsets), _show_times(incident), what)
    incident.summary = ", ".join(filter(None, words))
    return incident


def _sink_has_passed(service: Service, finding: StuckKey) -> bool:
    story = service.key(finding.table, finding.key)
    return bool(story and story.change and (story.sink_offset or 0) > story.change.offset)


def _offsets(findings: list[StuckKey]) -> list[OffsetRange]:
    offsets: dict[tuple[str, int], list[int]] = {}
    for change in (finding.change for finding in findings if finding.change):
        offsets.setdefault((change.topic, change.partition), []).append(change.offset)
    return [OffsetRange(*where, min(found), max(found)) for where, found in sorted(offsets.items())]


def _show_offsets(ranges: list[OffsetRange]) -> str:
    if len(ranges) > _MOST_RANGES_SHOWN:
        return f"{len(ranges):,} partitions"
    several_topics = len({each.topic for each in ranges}) > 1
    return " and ".join(
        f"{each.topic + ' ' if several_topics else ''}partition {each.partition}, "
        + (f"offset {each.first:,}" if each.first == each.last else f"offsets {each.first:,} to {each.last:,}")
        for each in ranges
    )


def _show_times(incident: Incident) -> str:
    if not incident.since:
        return ""
    since = _show_minute(incident.since, iso(now_us()))
    if not incident.until:
        return f"from {since} UTC on"
    if incident.until[:16] == incident.since[:16]:
        return f"at {since} UTC"
    return f"{since} to {_show_minute(incident.until, incident.since)} UTC"


def _show_minute(moment: str, context: str) -> str:
    """Without its date if that is the date of `context`."""
    return moment[11:16] if moment[:10] == context[:10] else f"{moment[:10]} {moment[11:16]}"
