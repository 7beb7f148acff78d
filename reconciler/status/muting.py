"""Mutes and unmutes: of named keys, or of those that a filter lists.

A filter is applied here, a page at a time, so the ledger is only ever told of keys. A finding that is already muted is
not listed, and keeps its own reason and end.
"""

import sys
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from reconciler.core.keys import Parts
from reconciler.core.versions import iso
from reconciler.status import answers
from reconciler.status.messages import (
    MAX_KEYS_PER_REQUEST,
    MAX_REASON_LENGTH,
    Muted,
    MuteRequest,
    Unmuted,
    UnmuteRequest,
)
from reconciler.status.typed_keys import as_text, wrong_length
from reconciler.status.types import MAX_PAGE_SIZE, BadRequestError, Service, StuckQuery, TableStatus
from reconciler.status.verdicts import CAUSES, FINDING_STATES

MOST_TO_COUNT = 2000
"""Where the status has no count for a filter, keys are counted one by one, and a page must stay quick."""


def mute(service: Service, request: MuteRequest) -> Muted:
    if not (for_us := answers.duration("for", request.duration)):
        raise BadRequestError("for: must be longer than 0s")
    if not 0 < len(reason := request.reason.strip()) <= MAX_REASON_LENGTH:
        raise BadRequestError(f"reason: say why, in at most {MAX_REASON_LENGTH} characters")
    state = answers.choice("state", request.state, (*FINDING_STATES, "muted"))
    return Muted(*_change(service, request, state, for_us, reason))


def unmute(service: Service, request: UnmuteRequest) -> Unmuted:
    answers.choice("state", request.state, ("muted",))
    return Unmuted(*_change(service, request, "muted", 0, ""))


def count_listed(service: Service, status: TableStatus, query: StuckQuery) -> tuple[int, bool]:
    """How many findings a filter lists, and whether that is all of them."""
    if query.state not in (None, *FINDING_STATES):
        return 0, True
    if query.older_than_us is None and query.newer_than_us is None and not (query.state and query.cause):
        by_cause = status.by_cause.get(query.cause, 0) if query.cause else status.diff_count
        return getattr(status, query.state) if query.state else by_cause, True
    listed = answers.every_stuck(service, replace(query, limit=MAX_PAGE_SIZE, after=None))
    count = sum(1 for _ in islice(listed, MOST_TO_COUNT))
    return count, count < MOST_TO_COUNT


def _change(
    service: Service, request: UnmuteRequest, state: str | None, for_us: int, reason: str
) -> tuple[int, str | None]:
    """How many findings were changed, and where to go on."""
    table = answers.detail(service, request.table)
    filtered = any((request.state, request.cause, request.older_than, request.newer_than))
    if request.all == bool(request.keys):
        raise BadRequestError("keys: give either keys or all")
    if request.keys:
        if filtered or request.found_before or request.limit or request.after:
            raise BadRequestError("keys: filters go with all, and not with keys")
        if any(len(parts) != len(table.key_columns) for parts in request.keys):
            raise wrong_length(table.key_columns, "keys")
        return service.mute(table.table, list(map(as_text, request.keys)), for_us, reason), None
    found_before, after = _start(request)
    if not table.key_columns:
        if filtered:
            raise BadRequestError(f"all: {table.table} has no key, so its findings can only be muted together")
        is_due = not for_us or (table.diff_count and (table.oldest_divergence_at or "") < iso(found_before))
        return service.mute(table.table, None, for_us, reason) if is_due else 0, None
    query = StuckQuery(
        table=table.table,
        state=state,
        cause=answers.choice("cause", request.cause, CAUSES),
        older_than_us=answers.duration("older_than", request.older_than) if request.older_than else None,
        newer_than_us=answers.duration("newer_than", request.newer_than) if request.newer_than else None,
        after=after,
    )
    count = 0
    for keys, after in _batches(service, query, iso(found_before), request.limit or sys.maxsize):  # noqa: B007
        count += service.mute(table.table, keys, for_us, reason) if keys else 0
    return count, after and f"{found_before}.{after}"


def _start(request: UnmuteRequest) -> tuple[int, str | None]:
    """`next` carries `found_before` along, so that a long job takes in nothing that is found while it runs."""
    if request.after:
        moment, _, after = request.after.partition(".")
        if not (moment.isdecimal() and len(moment) < 18 and after):
            raise BadRequestError("after: must be the `next` of an earlier answer")
        return int(moment), after
    return answers.moment("found_before", request.found_before or "now"), None


def _batches(
    service: Service, query: StuckQuery, found_before: str, limit: int
) -> Iterator[tuple[list[Parts], str | None]]:
    """Up to `limit` keys in all. Each batch comes with the place after it, which is None at the end."""
    keys: list[Parts] = []
    while True:
        page = service.stuck(replace(query, limit=min(limit, MAX_PAGE_SIZE)))
        chosen = [stuck.key for stuck in page.keys if (stuck.found_at or stuck.since or "") < found_before]
        keys += chosen
        limit -= len(chosen)
        if not (page.next and limit):
            yield keys, page.next
            return
        if len(keys) > MAX_KEYS_PER_REQUEST - MAX_PAGE_SIZE:
            yield keys, page.next
            keys = []
        query = replace(query, after=page.next)
