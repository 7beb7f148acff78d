"""A first config, drafted from Kafka Connect or from two databases. No password is ever written into it."""

import glob
import os
import re
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from reconciler.check.connect import connector_notes
from reconciler.check.suggestions import best_warehouse_table
from reconciler.config import Pipeline, parse_config
from reconciler.config.loaders import PRESETS
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.core.plan import Plan
from reconciler.discovery import discover
from reconciler.discovery.connect.api import ConnectApi
from reconciler.discovery.connect.connectors import Connector, Connectors
from reconciler.discovery.connect.sink import is_sink
from reconciler.discovery.connect.source import is_debezium_source
from reconciler.plugins import open_database


@dataclass
class Draft:
    """Of one pipeline."""

    name: str
    addresses: dict[str, Address] = field(default_factory=dict)
    """Of the `source`, the `warehouse` and `connect`."""
    settings: dict[str, Any] = field(default_factory=dict)
    connectors: dict[str, Any] = field(default_factory=dict)
    excluded: dict[str, str] = field(default_factory=dict)
    """Each table with the reason."""
    notes: list[str] = field(default_factory=list)
    brokers: str | None = None
    from_connect: set[str] = field(default_factory=set)
    """The parts whose URL came from a connector, and so without its password."""

    def variable(self, part: str) -> str | None:
        """The environment variable that is to hold a part's password; None if it needs none."""
        address = self.addresses[part]
        if address.password is None and not (part in self.from_connect and urlsplit(address.url).username):
            return None
        return re.sub(r"^(?=\d)|\W", "_", f"{self.name}_{part}_password".upper())

    def pipeline(self) -> Pipeline:
        """Raises ConfigError."""
        document = dict(self.settings)
        for part, address in self.addresses.items():
            password = address.password or os.environ.get(self.variable(part) or "")
            document[part] = {"url": address.url, "password": password} | (self.connectors if part == "connect" else {})
        return parse_config({"pipelines": {self.name: document}}).pipelines[self.name]


def draft_from_databases(source: Address, warehouse: Address) -> Draft:
    """Blocks. Raises ReconcilerError."""
    draft = Draft(_name(PurePosixPath(urlsplit(source.url).path).stem), {"source": source, "warehouse": warehouse})
    with closing(open_database(source)) as database:
        if not database.default_schema or not database.describe(database.default_schema):
            draft.settings["schema"] = "*"
    _fit(draft)
    return draft


def drafts_from_connect(connect: Address, given: dict[str, Address], only: str | None) -> list[Draft]:
    """One for each Debezium source connector. `given` has the databases that the user named. Blocks."""
    with closing(ConnectApi(connect)) as api:
        connectors = list(filter(None, map(api.connector, api.names())))
        sources = [connector for connector in connectors if is_debezium_source(connector)]
        chosen = [connector for connector in sources if only in (None, connector.name)]
        there = ", ".join(connector.name for connector in sources) or "none"
        if not chosen:
            raise ConfigError(f"{connect} has no such Debezium source connector (it has {there})")
        if "source" in given and len(chosen) > 1:
            raise ConfigError(f"{connect} has several source connectors ({there}); name one with --connector")
        drafts: list[Draft] = []
        for source in chosen:
            sinks = [c for c in connectors if is_sink(c) and (len(sources) == 1 or _mentions(c, source))]
            drafts.append(draft := _draft_of(api, source, sinks, given))
            draft.addresses["connect"] = connect
            while sum(other.name == draft.name for other in drafts) > 1:
                draft.name += "_2"
    for draft in drafts:
        _fit_if_reachable(draft)
    return drafts


def _draft_of(api: ConnectApi, source: Connector, sinks: list[Connector], given: dict[str, Address]) -> Draft:
    own, targets = api.endpoints(source.name), {sink.name: api.endpoints(sink.name).database for sink in sinks}
    target = next(filter(None, targets.values()), None)
    sinks = [sink for sink in sinks if targets[sink.name] == target]
    found = {part: url for part, url in (("source", own.database), ("warehouse", target)) if url and part not in given}
    draft = Draft(_name(re.sub(r"[-_]?(source|connector)$", "", source.name)), brokers=own.brokers)
    addresses = given | {part: Address.parse(url) for part, url in found.items()}
    draft.addresses = {part: addresses[part] for part in ("source", "warehouse") if part in addresses}
    draft.from_connect = set(found)
    if "source" not in addresses:
        raise ConfigError(f"the settings of {source.name} do not show its database; give the source's URL too")
    if "warehouse" not in addresses:
        draft.notes.append("no sink shows a warehouse, and nothing can be compared until you set warehouse")
    draft.connectors = {"source": source.name} | ({"sink": [sink.name for sink in sinks]} if sinks else {})
    listed = source.get("schema.include.list" if source.get("database.dbname") else "database.include.list")
    draft.settings["schema"] = listed if re.fullmatch(r"\w+", listed) else "*"
    draft.notes += connector_notes(Connectors((source,), tuple(sinks)))
    return draft


def _mentions(sink: Connector, source: Connector) -> bool:
    prefix = re.escape(source.get("topic.prefix", "database.server.name"))
    return bool(re.search(rf"(?<![\w-]){prefix}(?![\w-])", sink.get("topics", "topics.regex").replace("\\", "")))


def _name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text) or "main"


def _fit_if_reachable(draft: Draft) -> None:
    """A connector's own passwords are not ours to use, and a login with none could lock its account."""
    unset = [name for part in sorted(draft.from_connect) if (name := draft.variable(part)) and name not in os.environ]
    try:
        if unset:
            draft.pipeline()
            raise DatabaseError(f"{' and '.join(unset)} must be set first")
        _fit(draft)
    except DatabaseError as error:
        draft.notes.append(f"the databases were not read, so tables that cannot be checked are not excluded: {error}")


def _fit(draft: Draft) -> None:
    """Adds the settings that make the most tables work, and excludes the rest. Raises DatabaseError."""
    plans = _discover(draft)
    schemas = {plan.source.table.schema for plan in plans if plan.source}
    if draft.settings.get("schema") == "*" and len(schemas) == 1:
        draft.settings["schema"] = glob.escape(schemas.pop())
        plans = _discover(draft)
    if held := draft.pipeline().warehouse:
        with closing(open_database(held.address)) as warehouse:
            if pattern := best_warehouse_table(plans, warehouse):
                draft.settings["warehouse_table"] = pattern
                plans = _discover(draft)
    if loader := _loader(plans):
        draft.settings["loader"] = loader
        plans = _discover(draft)
    if all(plan.error for plan in plans):
        cause = f"{plans[0].table}: {plans[0].error}" if plans else "the source shows no table; grant SELECT"
        raise DatabaseError(f"no table can be compared ({cause})")
    for plan in plans:
        if plan.error:
            names = [plan.table] if len(plan.members) == 1 else [member.name for member in plan.members]
            draft.excluded |= dict.fromkeys(names, plan.error)


def _discover(draft: Draft) -> list[Plan]:
    found = discover(draft.name, draft.pipeline())
    for part, error in found.errors.items():
        raise DatabaseError(f"the {part} cannot be read: {error}")
    return found.plans


def _loader(plans: list[Plan]) -> str | None:
    """The first preset whose columns some table has in the warehouse and not in the source."""
    added = [
        {column.name.casefold() for column in plan.warehouse.table.columns if not plan.source.table.column(column.name)}
        for plan in plans
        if plan.source and plan.warehouse
    ]
    for name, preset in PRESETS.items():
        own = {preset[setting] for setting in ("deleted_when", "latest_by") if isinstance(preset.get(setting), str)}
        if own and any(own <= columns for columns in added):
            return name
    return None
