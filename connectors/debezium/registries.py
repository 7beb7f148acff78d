"""Fetches schemas from a registry, through Confluent's API, which most others offer too, and Apicurio's own."""

import re
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Final, Generic, NamedTuple, Protocol, TypeVar
from urllib.parse import quote

import httpx
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from connectors.debezium.framing import SchemaId, head_size
from connectors.debezium.messages import JsonConverter, Schema
from reconciler.core.errors import ConfigError, UnavailableError, UndecodableError

Parsed = TypeVar("Parsed")
Place = TypeVar("Place")

MAX_REFERENCES: Final = 1000
_NO_SUCH_SCHEMA: Final = 40403
# The caller tries again, and its stream waits meanwhile.
_DEFAULTS: Final = {"timeout": "5", "max.retries": "0"}
_NUMERIC: Final = re.compile(r"timeout|max\.retries|retries\..*|cache\..*")
_USE_ID: Final = "apicurio.registry.use-id"
# Java clients need this beside `basic.auth.user.info`, and it says nothing more.
_CREDENTIALS_SOURCE: Final = "basic.auth.credentials.source"
_APICURIO_SETTINGS: Final = (
    *("url", "timeout", _USE_ID, "basic.auth.user.info", _CREDENTIALS_SOURCE, "bearer.auth.token"),
    *("ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.key.password"),
)


class Registered(NamedTuple):
    text: str
    references: list[tuple[str, str]]
    """The name and the text of each schema that it refers to, at any depth. Each comes before those that use it."""


class Registry(Protocol):
    def fetch(self, schema_id: SchemaId) -> Registered:
        """Raises UndecodableError if there is no such schema, and UnavailableError if that is not known."""


class RegistryConverter(ABC, Generic[Parsed]):
    """Opens the messages of one serialization. Each schema is fetched and parsed once."""

    schema_format: str | None = None
    """The form in which the registry is to give a schema."""

    def __init__(self, format_name: str, settings: Mapping[str, str] | None) -> None:
        if not settings or not settings.get("url"):
            raise ConfigError(f"format {format_name} needs a registry; set schema_registry to its URL")
        self._registry = _open_registry(settings, self.schema_format)
        self._json = JsonConverter()
        self._parsed = lru_cache(4096)(self._fetch_and_parse)

    def open(self, message: bytes) -> tuple[Any, Schema]:
        if not (size := head_size(message)):
            return self._json.open(message)  # Keys and values have a converter each.
        return self._read(self._parsed(message[:size]), message[size:])

    def _fetch_and_parse(self, head: bytes) -> Parsed:
        return self._parse(self._registry.fetch(SchemaId.of(head)))

    @abstractmethod
    def _parse(self, schema: Registered) -> Parsed:
        """Raises ValueError."""

    @abstractmethod
    def _read(self, parsed: Parsed, payload: bytes) -> tuple[Any, Schema]:
        """As `Converter.open`."""


def _open_registry(settings: Mapping[str, str], schema_format: str | None) -> Registry:
    """Does not connect. Raises ConfigError."""
    try:
        native = re.search(r"/apis/registry/v([23])/?$", settings["url"])
        return _Apicurio(settings, int(native[1])) if native else _Confluent(settings, schema_format)
    except (ValueError, TypeError, OSError, httpx.InvalidURL) as error:
        raise ConfigError(f"schema_registry: {_scrubbed(str(error))}") from None


class _Confluent:
    def __init__(self, settings: Mapping[str, str], schema_format: str | None) -> None:
        self._url, self._format = _scrubbed(settings["url"]), schema_format
        given = {name: value for name, value in settings.items() if name not in (_USE_ID, _CREDENTIALS_SOURCE)}
        typed = {name: int(value) if _NUMERIC.fullmatch(name) else value for name, value in (_DEFAULTS | given).items()}
        self._client = SchemaRegistryClient(typed)

    def fetch(self, schema_id: SchemaId) -> Registered:
        if schema_id.kind in ("longId", "globalId"):
            raise _unknown(self._url, schema_id, "it is an id of Apicurio's, so give its /apis/registry/v2 or v3")
        try:
            if schema_id.kind == "guid":
                schema = self._client.get_schema_by_guid(schema_id.value, fmt=self._format)
            else:
                schema = self._client.get_schema(int(schema_id.value), fmt=self._format)
            return _with_references(schema, lambda found: found.schema_str or "", self._references)
        except SchemaRegistryError as error:
            # A registry that is older than GUIDs has no such route.
            if error.error_code == _NO_SUCH_SCHEMA or (schema_id.kind == "guid" and error.http_status_code == 404):
                raise _unknown(self._url, schema_id) from None
            raise _unavailable(self._url, schema_id, f"HTTP {error.http_status_code}") from None
        except UndecodableError:
            raise
        except Exception as error:  # The client passes on whatever its HTTP library raises.
            raise _unavailable(self._url, schema_id, f"{type(error).__name__}: {error}") from None

    def _references(self, schema: Any) -> Iterable[tuple[str, Any]]:
        for each in schema.references or ():
            yield each.name, self._client.get_version(each.subject, each.version, fmt=self._format).schema


class _Apicurio:
    def __init__(self, settings: Mapping[str, str], version: int) -> None:
        for name in settings.keys() - _APICURIO_SETTINGS:
            raise ValueError(f"Apicurio's own API takes no {name}; it takes {', '.join(_APICURIO_SETTINGS)}")
        self._url, self._version = _scrubbed(settings["url"]), version
        self._numbered_by = settings.get(_USE_ID, "globalId" if version == 2 else "contentId")
        if self._numbered_by not in ("globalId", "contentId"):
            raise ValueError(f"{_USE_ID} must be globalId or contentId")
        tls = ssl.create_default_context(cafile=settings.get("ssl.ca.location"))
        if certificate := settings.get("ssl.certificate.location"):
            tls.load_cert_chain(certificate, settings.get("ssl.key.location"), settings.get("ssl.key.password", ""))
        login, token = settings.get("basic.auth.user.info"), settings.get("bearer.auth.token")
        self._client = httpx.Client(
            base_url=settings["url"],
            auth=login.partition(":")[::2] if login else None,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=float(settings.get("timeout", _DEFAULTS["timeout"])),
            verify=tls,
        )

    def fetch(self, schema_id: SchemaId) -> Registered:
        if schema_id.kind == "guid":
            raise _unknown(self._url, schema_id)
        kind = self._numbered_by if schema_id.kind in ("id", "longId") else schema_id.kind
        try:
            return _with_references(f"ids/{kind}s/{schema_id.value}", self._text, self._references)
        except httpx.HTTPStatusError as error:
            if re.search("(Artifact|Content|Version)NotFoundException", error.response.text):
                raise _unknown(self._url, schema_id) from None
            raise _unavailable(self._url, schema_id, f"HTTP {error.response.status_code}") from None
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            raise _unavailable(self._url, schema_id, f"{type(error).__name__}: {error}") from None

    def _text(self, path: str) -> str:
        suffix = "/content" if self._version == 3 and path.startswith("groups/") else ""
        return self._client.get(path + suffix).raise_for_status().text

    def _references(self, path: str) -> Iterable[tuple[str, str]]:
        for each in self._client.get(f"{path}/references").raise_for_status().json():
            parts = (each.get("groupId") or "default", each["artifactId"], each["version"])
            yield each["name"], "groups/{}/artifacts/{}/versions/{}".format(*(quote(part, safe="") for part in parts))


def _with_references(
    root: Place, text_of: Callable[[Place], str], references_of: Callable[[Place], Iterable[tuple[str, Place]]]
) -> Registered:
    """Apicurio's converter, for one, registers an envelope's row and source as schemas of their own."""
    seen: set[str] = set()
    found: list[tuple[str, str]] = []

    def add_references(place: Place) -> None:
        for name, inner in references_of(place):
            if name not in seen:
                seen.add(name)
                if len(seen) > MAX_REFERENCES:
                    raise UndecodableError(f"its schema refers to over {MAX_REFERENCES:,} others", "too_large")
                add_references(inner)
                found.append((name, text_of(inner)))

    text = text_of(root)
    add_references(root)
    return Registered(text, found)


def _unknown(url: str, schema_id: SchemaId, fix: str = "check that it is the connector's registry") -> Exception:
    return UndecodableError(f"the registry at {url} has no schema {schema_id.value}; {fix}", "unknown_schema")


def _unavailable(url: str, schema_id: SchemaId, cause: str) -> Exception:
    return UnavailableError(f"the registry at {url} does not give schema {schema_id.value} ({_scrubbed(cause):.200})")


def _scrubbed(text: str) -> str:
    return re.sub(r"(?<=://)[^,\s]*@", "", text)
