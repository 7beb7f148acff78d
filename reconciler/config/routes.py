"""The settings that say which rows a route carries, and how merged tables are told apart."""

import json
from typing import Annotated, Any

from pydantic import Field, field_validator

from reconciler.config.values import Numeral, Section, template

TABLE_FIELDS = ("schema", "table", "source")
"""The placeholders of a topic, a warehouse table and an origin."""


class Origin(Section):
    column: Annotated[str, Field(min_length=1)]
    value: Annotated[str, template(*TABLE_FIELDS)] = "{table}"

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value


class Where(Section):
    """Each side's predicate: SQL, or a filter document as JSON."""

    source: str | None = None
    warehouse: str | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        by_side = isinstance(value, dict) and value.keys() <= {"source", "warehouse"}
        if isinstance(value, dict) and not by_side and value.keys() & {"source", "warehouse"}:
            return value  # A misspelt side is reported as an unknown setting.
        return value if by_side else {"source": value, "warehouse": value}

    @field_validator("source", "warehouse", mode="before")
    @classmethod
    def _document_as_json(cls, value: Any) -> Any:
        return json.dumps(_with_numbers(value)) if isinstance(value, dict) else value

    @property
    def is_one_document(self) -> bool:
        """One filter document was given, which cannot be meant for a side that speaks SQL."""
        return self.source == self.warehouse and (self.source or "").lstrip().startswith("{")


def _with_numbers(value: Any) -> Any:
    """MongoDB tells 7 from "7", so a number that was not quoted must be one."""
    if isinstance(value, dict):
        return {name: _with_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    if not isinstance(value, Numeral):
        return value
    try:
        return json.loads(value)
    except ValueError:
        raise ValueError(f"{value} may be a number or text; quote it, or write it as a plain number") from None
