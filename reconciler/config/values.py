"""The kinds of value that settings take, each in the spellings that users bring."""

import re
from typing import Annotated, Any
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from reconciler.durations import parse_duration
from reconciler.spelling import nearest


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True, defer_build=True)

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turns a section's short form into its mapping."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_settings(cls, value: Any) -> Any:
        value = cls.expand(value)
        if not isinstance(value, dict):
            return value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in value:
            if name not in known:
                # A missing space in `{password:secret}` makes the value part of the name.
                shown, colon, _ = str(name).partition(":")
                hint = "put a space after the colon" if colon else nearest(shown, known)
                raise ValueError(f"unknown setting {shown!r}; {hint}")
        return {name: setting for name, setting in value.items() if setting is not None}


class Numeral(str):
    """A number that the file did not quote, as it was typed."""


def split_listen(listen: str) -> tuple[str, int]:
    """Raises ValueError."""
    host, colon, port = listen.strip().rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{listen!r} is not a host and a port, such as 127.0.0.1:8642")
    return host.strip("[]") or "0.0.0.0", int(port)


def _listen(listen: str) -> str:
    split_listen(listen)
    return listen.strip()


def _zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"unknown time zone {name!r}; {nearest(name, available_timezones())}")
    return name


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _positive(micros: int) -> int:
    if not micros:
        raise ValueError("must be longer than 0s")
    return micros


def _properties(value: Any) -> Any:
    """Java's and librdkafka's properties are all text."""
    if not isinstance(value, dict):
        return value

    def text(setting: Any) -> Any:
        if isinstance(setting, list):
            return ",".join(map(str, setting))
        return str(setting).lower() if isinstance(setting, bool) else setting

    return {name: text(setting) for name, setting in value.items() if setting is not None}


def template(*fields: str) -> AfterValidator:
    def check(text: str) -> str:
        for field in re.findall(r"\{([^{}]*)\}", text):
            if field not in fields:
                raise ValueError(f"has no placeholder {{{field}}}; {nearest(field, fields)}")
        return text

    return AfterValidator(check)


Duration = Annotated[int, BeforeValidator(parse_duration)]
"""In microseconds."""
Period = Annotated[Duration, AfterValidator(_positive)]
Listen = Annotated[str, AfterValidator(_listen)]
Zone = Annotated[str, AfterValidator(_zone)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Properties = Annotated[dict[str, str], BeforeValidator(_properties)]
