"""What we keep of a pipeline's connectors. Their configs hold passwords, so only the settings listed here are kept."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from reconciler.discovery.connect.transforms import kept_settings

_KEPT = re.compile(
    r"""
    connector\.class
    | (database|schema|table|collection|column|field)\.((in|ex)clude\.list|whitelist|blacklist)
    | database\.(server\.name|dbname|names) | filters\.match\.mode | field\.renames | message\.key\.columns
    | topic\.(prefix|delimiter|naming\.strategy|heartbeat\.(prefix|name)) | heartbeat\.topics\.prefix
    | (time\.precision|(decimal|binary|bigint\.unsigned)\.handling|capture)\.mode
    | column\.(mask\.with|truncate\.to)\.\d+\.chars
    | publish\.via\.partition\.root | skipped\.operations | signal\.data\.collection
    | (key|value)\.converter(\.apicurio\.registry\.use-id)?
    | topics | topics\.regex | consumer\.override\.group\.id | insert\.mode | delete\.enabled
    | (collection|table)\.name\.format | (collection|table|column)\.naming\.strategy | fields\.whitelist
    | (primary\.key|pk)\.(mode|fields) | topic2TableMap | snowflake\.topic2table\.map
    """,
    re.VERBOSE,
)
_REGISTRY_URL = re.compile(r"(key|value)\.converter\.(schema|apicurio)\.registry\.url")
HASHED_COLUMNS = "column.mask.hash"
"""Holds the columns of every `column.mask.hash.ALGORITHM.with.salt.SALT`, whose own name is a secret."""


class Connector(Struct, frozen=True):
    name: str
    settings: dict[str, str]
    down: str | None = None
    """Why it does not run, such as `is paused`."""

    @property
    def kind(self) -> str:
        """Its class, without the package."""
        return self.settings.get("connector.class", "").rpartition(".")[2]

    def get(self, *names: str) -> str:
        """The first of these settings that is set; Debezium has renamed many."""
        return next(filter(None, map(self.settings.get, names)), "")


class Connectors(Struct, frozen=True):
    """Stored, so that a restart does not need Kafka Connect."""

    sources: tuple[Connector, ...]
    sinks: tuple[Connector, ...] = ()
    format: Literal[1] = 1
    """A file of another format is not used, so the pipeline waits for Kafka Connect's own answer."""

    @property
    def all(self) -> tuple[Connector, ...]:
        return *self.sources, *self.sinks


def without_secrets(config: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in config.items() if _KEPT.fullmatch(name)} | kept_settings(config)
    for name, value in config.items():
        if _REGISTRY_URL.fullmatch(name):
            kept[name] = re.sub(r"(?<=://)[^,\s]*@|\?[^,]*", "", value)
    if hashed := [value for name, value in sorted(config.items()) if name.startswith(HASHED_COLUMNS + ".")]:
        kept[HASHED_COLUMNS] = ",".join(hashed)
    return kept
