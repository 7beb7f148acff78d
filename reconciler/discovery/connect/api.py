"""Kafka Connect's REST API. Only GET is ever sent, and no secret of a connector leaves this file."""

import re
import ssl
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

import httpx
import msgspec
from msgspec import Struct

from reconciler.core.address import Address
from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.discovery.connect.connectors import Connector, Connectors, without_secrets

T = TypeVar("T")

MAX_ANSWER_BYTES = 16 * 2**20
_TIMEOUT_S = 5.0
_MAX_TRACE_CHARS = 300
_SCHEMES = {"PostgresConnector": "postgresql", "MySqlConnector": "mysql", "MariaDbConnector": "mariadb"}
_USER_SETTINGS = ("database.user", "connection.username", "connection.user", "mongodb.user")
_SECRET_NAME = re.compile(r"(?i)password|passphrase|secret|token|credential|jaas|user\.info|private|keyfile|api.?key")
_SECRET_IN_TEXT = re.compile(r"(?i)(://[^:/\s]*:)\S+(?=@)|((?:password|pwd|secret|token)=)[^&;\s]+")


class _Part(Struct):
    state: str
    trace: str | None = None


class _Status(Struct):
    connector: _Part
    tasks: list[_Part] = []


class Endpoints(NamedTuple):
    """What a connector connects to, where its settings say."""

    database: str | None
    """A URL with the connector's user, and with no password and no options."""
    brokers: str | None


class ConnectApi:
    """Each call blocks for a bounded time, and raises UnavailableError if Connect gives no usable answer."""

    def __init__(self, address: Address, ca_file: Path | None = None) -> None:
        self._address = address
        try:
            url = httpx.URL(address.url)
        except httpx.InvalidURL:
            raise ConfigError(f"{address} is not a URL; write it like http://connect:8083") from None
        self._user = url.username
        tls = ssl.create_default_context(cafile=ca_file)
        self._client = httpx.Client(base_url=url.copy_with(userinfo=b""), timeout=_TIMEOUT_S, verify=tls)

    def names(self) -> list[str]:
        names = self._get("connectors", list[str])
        if names is None:
            raise UnavailableError(f"{self._address} has no /connectors; give the URL of Kafka Connect's REST API")
        return sorted(names)

    def connectors(
        self, sources: Sequence[str], sinks: Sequence[str], previous: Connectors | None = None
    ) -> Connectors:
        """By name. One that was deleted keeps its `previous` settings."""
        known = {connector.name: connector for connector in previous.all} if previous else {}

        def read(name: str) -> Connector:
            if found := self.connector(name):
                return found
            if name not in known:
                there = ", ".join(self.names()[:20]) or "none"
                raise UnavailableError(f"Kafka Connect at {self._address} has no connector {name} (it has {there})")
            return Connector(name, known[name].settings, "is gone from Kafka Connect")

        return Connectors(tuple(map(read, sources)), tuple(map(read, sinks)))

    def connector(self, name: str) -> Connector | None:
        if (config := self._config(name)) is None:
            return None
        # A connector that was just created has no status yet.
        status = self._get(f"connectors/{quote(name, safe='')}/status", _Status)
        return Connector(name, without_secrets(config), _why_down(status, config) if status else None)

    def endpoints(self, name: str) -> Endpoints:
        config = self._config(name) or {}
        brokers = (value for setting, value in config.items() if setting.endswith(".bootstrap.servers"))
        return Endpoints(_database_url(config), next((value for value in brokers if "${" not in value), None))

    def close(self) -> None:
        self._client.close()

    def _config(self, name: str) -> dict[str, str] | None:
        config = self._get(f"connectors/{quote(name, safe='')}/config", dict[str, str | None])
        return None if config is None else {name: text.strip() for name, text in config.items() if text is not None}

    def _get(self, path: str, shape: type[T]) -> T | None:
        """None if Connect itself says that there is no such thing."""
        try:
            status, body = self._fetch(path)
        except httpx.HTTPError as error:
            cause = self._address.scrub(str(error)) or type(error).__name__
            raise UnavailableError(f"Kafka Connect at {self._address} does not answer ({cause:.200})") from None
        if status == 404 and b'"error_code"' in body:
            return None
        # The body is never quoted, since it may be a config.
        if status != 200:
            fix = "; check connect's user and password" if status in (401, 403) else ""
            raise UnavailableError(f"Kafka Connect at {self._address} answers HTTP {status} to GET /{path}{fix}")
        try:
            return msgspec.json.decode(body, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise UnavailableError(f"{self._address} does not answer GET /{path} as Kafka Connect does") from None

    def _fetch(self, path: str) -> tuple[int, bytearray]:
        login: Any = (self._user, self._address.password or "") if self._user else None
        body = bytearray()
        with self._client.stream("GET", path, auth=login, headers={"Accept": "application/json"}) as answer:
            for chunk in answer.iter_bytes():
                body += chunk
                if len(body) > MAX_ANSWER_BYTES:
                    raise UnavailableError(f"{self._address} answers GET /{path} with over 16 MiB")
        return answer.status_code, body


def _database_url(config: Mapping[str, str]) -> str | None:
    given = config.get("connection.url") or config.get("mongodb.connection.string") or ""
    user = next(filter(None, map(config.get, _USER_SETTINGS)), "")
    if host := config.get("database.hostname"):
        port = config.get("database.port")
        scheme = _SCHEMES.get(config.get("connector.class", "").rpartition(".")[2])
        place = f"{host}{f':{port}' if port else ''}/{config.get('database.dbname', '')}"
    elif url := re.match(r"(?:jdbc:)?([\w+]+)://(?:([^:@/]*)(?::[^?;]*)?@)?([^?;@]*)(?:[?;]|$)", given):
        scheme, user, place = url[1], user or unquote(url[2] or ""), url[3]
    else:
        return None
    login = f"{quote(user, safe='')}@" if user and "${" not in user else ""
    return f"{scheme}://{login}{place}" if scheme and "${" not in place else None


def _why_down(status: _Status, config: Mapping[str, str]) -> str | None:
    """UNASSIGNED and RESTARTING pass by themselves, so they do not count."""
    parts = [status.connector, *status.tasks]
    for part in parts:
        if part.state == "FAILED":
            first_line = _scrubbed(part.trace or "", config).strip().partition("\n")[0].strip()
            return f"has failed ({first_line[:_MAX_TRACE_CHARS] or 'Connect gives no trace'})"
    return next((f"is {part.state.lower()}" for part in parts if part.state in ("PAUSED", "STOPPED")), None)


def _scrubbed(trace: str, config: Mapping[str, str]) -> str:
    secrets = {value for name, value in config.items() if _SECRET_NAME.search(name)}
    secrets |= {name.partition(".with.salt.")[2] for name in config}
    for value in config.values():
        secrets |= {found[0].removeprefix(found[1] or found[2]) for found in _SECRET_IN_TEXT.finditer(value)}
    for secret in sorted(secrets - {""}, key=len, reverse=True):
        trace = trace.replace(secret, "***")
    return _SECRET_IN_TEXT.sub(lambda found: f"{found[1] or found[2]}***", trace)
