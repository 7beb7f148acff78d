"""Finds database connectors and event formats through entry points, ours like anyone's."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NoReturn

from reconciler.core.address import Address
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.core.protocols import BilledByTime, Database, EventFormat
from reconciler.core.signals import SignalDialect, Signalling
from reconciler.core.spellings import Spellings, Spelt, SpeltByServer
from reconciler.spelling import nearest

DATABASES = "cdc_reconciler.databases"
FORMATS = "cdc_reconciler.formats"


class MissingExtraError(ConfigError):
    """A library that a connector or a format needs is not installed."""


class Uninstalled:
    """Stands in for a connector that lacks its library. It is a database that never answers, and stops no other."""

    dialect, default_schema = None, "default"

    def __init__(self, problem: str) -> None:
        self.problem = problem

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise DatabaseError(self.problem)

    schemas = describe = describe_query = split = scan = fetch = count = _refuse

    def close(self) -> None:
        """It never connects."""


def open_database(address: Address) -> Database:
    """Checks the URL and does not connect."""
    database: Database = _connector(address.scheme)(address)
    return database


def spellings_of(database: Database) -> Spellings | None:
    """A connector that gives none has those of the connector that is named like its dialect, if there is one."""
    if isinstance(database, SpeltByServer):
        return database.server_spellings()
    if isinstance(database, Spelt):
        return database.spellings
    if database.dialect not in entry_points(group=DATABASES).names:
        return None
    spellings = getattr(_load(DATABASES, database.dialect, "dialect"), "spellings", None)
    return spellings if isinstance(spellings, Spellings) else None


def least_billed_s(address: Address) -> int:
    """0 unless the database bills for the time that it is awake."""
    connector = _connector(address.scheme)
    return connector.least_billed_s if isinstance(connector, BilledByTime) else 0


def signal_dialect(scheme: str) -> SignalDialect | None:
    connector = _connector(scheme)
    return connector.signal_dialect if isinstance(connector, Signalling) else None


def open_format(name: str, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None) -> EventFormat:
    event_format: EventFormat = _load(FORMATS, name, "format")(settings, schema_registry)
    return event_format


def _connector(scheme: str) -> Any:
    try:
        return _load(DATABASES, scheme, "URL scheme")
    except MissingExtraError as error:
        problem = str(error)
        return lambda address: Uninstalled(problem)


@cache
def _load(group: str, name: str, what: str) -> Any:
    known = entry_points(group=group)
    if name not in known.names:
        raise ConfigError(f"unknown {what} {name!r}; {nearest(name, known.names)}")
    try:
        return known[name].load()
    except ImportError as error:
        raise MissingExtraError(
            f"{name} needs {error.name}, which is not installed; in a clone of cdc-reconciler, run: "
            f'pip install ".[{name}]"'
        ) from None
