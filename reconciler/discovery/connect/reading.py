"""A pipeline's connectors at one moment, and all that follows from them."""

from collections.abc import Collection
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.config import Pipeline
from reconciler.core.plan import Plan
from reconciler.discovery.connect.api import ConnectApi
from reconciler.discovery.connect.connectors import Connectors, without_secrets
from reconciler.discovery.connect.facts import ConnectFacts
from reconciler.discovery.connect.settings import check_usable, completed
from reconciler.discovery.tables import Discovery, discover


class Reading(NamedTuple):
    connectors: Connectors
    settings: Pipeline
    """With what the connectors supply."""
    facts: ConnectFacts

    @classmethod
    def of(cls, pipeline: Pipeline, connectors: Connectors) -> "Reading":
        """Raises ConfigError."""
        own = without_secrets(pipeline.debezium)
        meant = replace(connectors, sources=tuple(replace(c, settings=c.settings | own) for c in connectors.sources))
        check_usable(pipeline, meant)
        servers = len(pipeline.source.servers) if pipeline.source else 1
        return cls(connectors, completed(pipeline, meant), ConnectFacts(meant, servers))

    def discover(self, name: str, previous: Collection[Plan] = ()) -> Discovery:
        return self.annotated(discover(name, self.settings, previous, self.facts))

    def annotated(self, found: Discovery) -> Discovery:
        return replace(found, plans=list(map(self.facts.annotated, found.plans)))


def read_connect(pipeline: Pipeline) -> Reading:
    """Blocks. Raises UnavailableError or ConfigError."""
    assert pipeline.connect is not None
    with closing(ConnectApi(pipeline.connect.address, pipeline.connect.ca_file)) as api:
        return Reading.of(pipeline, api.connectors(pipeline.connect.source, pipeline.connect.sink))
