"""Finds the topics that several tables share, and refuses those whose events cannot be told apart."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from reconciler.config import Pipeline
from reconciler.core.routes import Member
from reconciler.discovery.routes import Route
from reconciler.discovery.sources import Listing


def share_topics(pipeline: Pipeline, listing: Listing, routes: list[Route], events_name_tables: bool) -> None:
    """Sets each member's `shares_topic`. A route that is refused is left with no topic."""
    users: defaultdict[str | None, list[tuple[Route, Member]]] = defaultdict(list)
    for route in routes:
        for member in route.members:
            users[member.topic].append((route, member))
    users.pop(None, None)
    shared = _shared(pipeline, listing) if events_name_tables else set()
    refused = set()
    for topic, members in users.items():
        for route, reason in _ambiguous(pipeline, members, events_name_tables):
            route.fail(f"shares {topic} with another table{reason}")
            refused.add(route.name)
    for route in routes:
        route.members = [
            replace(member, topic=None)
            if route.name in refused
            else replace(member, shares_topic=member.topic in shared)
            for member in route.members
        ]


def _shared(pipeline: Pipeline, listing: Listing) -> set[str | None]:
    """The topics of several tables, and those that `changes` would give to any table that is made later."""
    tables = [table for table in listing.everything() if not (table.described and table.described.view)]
    shared = {topic for topic, count in Counter(table.topic(pipeline) for table in tables).items() if count > 1}
    if pipeline.source and "{table}" not in (pipeline.changes or "{table}"):
        shared |= {table.topic(pipeline) for table in tables if not table.settings.topic}
    return shared - {None}


def _ambiguous(
    pipeline: Pipeline, members: list[tuple[Route, Member]], events_name_tables: bool
) -> list[tuple[Route, str]]:
    """Of one topic. Members need not be told apart if they have one route and one origin."""
    if not events_name_tables:
        apart = len({(route.name, member.origin) for route, member in members}) > 1
        reason = f", and {pipeline.format} events name no table; put {{schema}} and {{table}} in changes"
        return [(route, reason) for route, _ in members if apart]
    if pipeline.source is None or all(server.name for server in pipeline.source.servers):
        return []
    meanings: defaultdict[tuple[str, str], set[tuple[str, str | None]]] = defaultdict(set)
    for route, member in members:
        meanings[member.schema, member.table].add((route.name, member.origin))
    reason = " of the same name; give each source its connector's topic.prefix as its name"
    return [(route, reason) for route, member in members if len(meanings[member.schema, member.table]) > 1]
