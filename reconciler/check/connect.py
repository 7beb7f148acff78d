"""Whether Kafka Connect answers, and what in its connectors' settings the user should know."""

from collections.abc import Iterator

from reconciler.check.results import Checkup, ConnectionCheck
from reconciler.config import Pipeline
from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.discovery.connect import sink
from reconciler.discovery.connect.connectors import Connector, Connectors
from reconciler.discovery.connect.reading import Reading, read_connect
from reconciler.discovery.connect.transforms import not_understood, split


def check_connect(name: str, pipeline: Pipeline, checkup: Checkup) -> Reading | None:
    assert pipeline.connect is not None
    check = ConnectionCheck(f"{name} connect", str(pipeline.connect.address))
    checkup.connections.append(check)
    try:
        reading = read_connect(pipeline)
    except (ConfigError, UnavailableError) as error:
        check.error, check.fix = str(error), "check connect's url, its login and the connectors' names"
        return None
    checkup.notes += [f"{name}: {note}." for note in connector_notes(reading.connectors)]
    return reading


def connector_notes(connectors: Connectors) -> Iterator[str]:
    for connector in connectors.all:
        for transform in not_understood(connector.settings):
            yield (
                f"the transform {transform} of {connector.name} is not understood, and is taken to change nothing; "
                "if it renames, filters or alters, say so with topic, warehouse_table, columns, where or ignore_columns"
            )
        if _drops_deletes(connector):
            yield (
                f"{connector.name} does not pass deletes on, so deleted rows will be found as extra; "
                "if that is meant, set deletes: ignore"
            )
    for connector in connectors.sources:
        if not connector.get("value.converter"):
            yield f"{connector.name} has its worker's converter, which we cannot see; unless it is JSON, set format"
    for connector in connectors.sinks:
        if not sink.names_tables(connector):
            yield f"how {connector.name} names its tables is not known, so warehouse_table is used"


def _drops_deletes(connector: Connector) -> bool:
    if connector.kind == "JdbcSinkConnector":
        return connector.get("delete.enabled").lower() != "true"
    return "d" in split(connector.get("skipped.operations"))
