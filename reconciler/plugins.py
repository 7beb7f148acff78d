"""Finds database connectors and event formats through entry points, ours like anyone's."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from reconciler.core.address import Address
from reconciler.core.errors import ConfigError
from reconciler.core.protocols import BilledByTime, Database, EventFormat
from reconciler.core.signals import SignalDialect, Signalling
from reconciler.core.spellings import Spellings, Spelt, SpeltByServer
from reconciler.spelling import nearest

DATABASES = "cdc_reconciler.databases"
FORMATS = "cdc_reconciler.formats"


def open_database(address: Address) -> Database:
    """Checks the URL and does not connect."""
    database: Database = _load(DATABASES, address.scheme, "URL scheme")(address)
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
    connector = _load(DATABASES, address.scheme, "URL scheme")
    return connector.least_billed_s if isinstance(connector, BilledByTime) else 0


def signal_dialect(scheme: str) -> SignalDialect | None:
    connector = _load(DATABASES, scheme, "URL scheme")
    return connector.signal_dialect if isinstance(connector, Signalling) else None


def open_format(name: str, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None) -> EventFormat:
    event_format: EventFormat = _load(FORMATS, name, "format")(settings, schema_registry)
    return event_format


@cache
def _load(group: str, name: str, what: str) -> Any:
    known = entry_points(group=group)
    if name not in known.names:
        raise ConfigError(f"unknown {what} {name!r}; {nearest(name, known.names)}")
    try:
        return known[name].load()
    except ImportError as error:
        raise ConfigError(
            f"{name} needs {error.name}, which is not installed; in a clone of cdc-reconciler, run: "
            f'pip install ".[{name}]"'
        ) from None
