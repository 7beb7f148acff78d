"""The config as the evidence records it."""

from typing import Any, Final

from pydantic import BaseModel

from reconciler.config import Config
from reconciler.config.connections import Warehouse
from reconciler.diff.redaction import Redaction

# What is named here is shown, so a secret in a setting that is added later stays out.
_SHOWN: Final = frozenset(
    {"source", "warehouse", "source_schema", "include", "exclude", "tables", "warehouse_table", "columns", "where"}
    | {"origin", "key", "updated_at", "ignore_columns", "precision", "loader", "deletes", "accept_gaps"}
)


def recorded(config: Config, redaction: Redaction) -> dict[str, Any]:
    return {"pipelines": {name: _section(pipeline, redaction) for name, pipeline in config.pipelines.items()}}


def _section(section: BaseModel, redaction: Redaction) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if name not in _SHOWN or name not in section.model_fields_set:
            continue
        if isinstance(value, Warehouse):
            urls = [str(address) for address in (value.address, *value.address.others)]
            value = {"url": urls if urls[1:] else urls[0]} | ({"timezone": value.timezone} if value.timezone else {})
        elif name == "tables":
            value = {table: _section(settings, redaction) for table, settings in value.items()}
        elif name == "where":
            value = {side: redaction.value(getattr(value, side)) for side in ("source", "warehouse")}
        else:
            value = section.model_dump(mode="json", include={name}, exclude_none=True).get(name)
        shown[field.alias or name] = value
    return shown
