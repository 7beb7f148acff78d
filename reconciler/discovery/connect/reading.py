"""One reading of a pipeline's connectors, for a command that does not keep running."""

from contextlib import closing
from typing import NamedTuple

from reconciler.config import Pipeline
from reconciler.discovery.connect.api import ConnectApi
from reconciler.discovery.connect.connectors import Connectors
from reconciler.discovery.connect.facts import ConnectFacts
from reconciler.discovery.connect.settings import check_usable, completed


class Reading(NamedTuple):
    connectors: Connectors
    settings: Pipeline
    """With what the connectors supply."""
    facts: ConnectFacts

    @classmethod
    def of(cls, pipeline: Pipeline, connectors: Connectors) -> "Reading":
        """Raises ConfigError."""
        check_usable(pipeline, connectors)
        servers = len(pipeline.source.servers) if pipeline.source else 1
        return cls(connectors, completed(pipeline, connectors), ConnectFacts(connectors, servers))


def read_connect(pipeline: Pipeline) -> Reading:
    """Blocks. Raises UnavailableError or ConfigError."""
    assert pipeline.connect is not None
    with closing(ConnectApi(pipeline.connect)) as api:
        return Reading.of(pipeline, api.connectors(pipeline.connect.source, pipeline.connect.sink))
