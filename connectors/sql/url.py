"""The parts of a database's URL, checked before anything connects."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from reconciler.core.address import Address
from reconciler.core.errors import ConfigError

CONNECT_TIMEOUT_S = 10
READ_TIMEOUT_S = 60
_DAY_S = 86_400


class Url:
    """`known` names the options that the connector takes, beside the timeouts. Case, `-` and `_` do not matter.

    With `passes_on`, other options are kept as they are written, for a library that has too many to list.
    """

    def __init__(self, address: Address, known: Collection[str] = (), passes_on: bool = False) -> None:
        self._address = address
        self._location, _, query = address.url.partition("?")
        names = {_plain(name): name for name in sorted({*known, "connect_timeout", "read_timeout"})}
        self.options: dict[str, str] = {}
        for option in filter(None, query.split("&")):
            name, _, value = option.partition("=")
            if _plain(name) not in names and not passes_on:
                raise self.error(f"has the unknown option {name!r}; the options are {', '.join(names.values())}")
            self.options[names.get(_plain(name), name)] = unquote(value)
        self.connect_timeout_s = self.number("connect_timeout", CONNECT_TIMEOUT_S, _DAY_S, "seconds")
        self.read_timeout_s = self.number("read_timeout", READ_TIMEOUT_S, _DAY_S, "seconds")

    def server(self) -> "Server":
        try:
            parts = urlsplit(self._location)
            host, port = parts.hostname, parts.port
        except ValueError:
            raise self.error("has a wrong host or port; write it like db.example.com:1234") from None
        return Server(unquote(parts.username or ""), host or "", port, unquote(parts.path.strip("/")))

    def file(self) -> str:
        """The absolute path of a file database."""
        host, _, path = self._location.partition("://")[2].partition("/")
        if host or path in ("", ":memory:"):
            scheme = self._address.scheme
            raise self.error(f"names no file; write {scheme}:///relative.db or {scheme}:////absolute.db")
        return os.path.abspath(os.path.expanduser(unquote(path)))

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        value = self.options.pop(name, default).lower().replace("-", "_")
        if value not in choices:
            raise self.error(f"has {name}={value}; write one of {', '.join(choices)}")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, ("true", "false", "1", "0"), str(default)) in ("true", "1")

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self._address} {problem}")

    def number(self, name: str, default: int, most: int, unit: str) -> int:
        value = self.options.pop(name, str(default)).removesuffix("s")
        if not (value.isdecimal() and 0 < int(value) <= most):
            raise self.error(f"has {name}={value}; write a whole number of {unit}, from 1 to {most}")
        return int(value)


@dataclass(frozen=True)
class Server:
    user: str
    host: str
    port: int | None
    path: str


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
