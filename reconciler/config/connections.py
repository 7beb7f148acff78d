"""The settings that say where a server is, and how to log in to it."""

import ssl
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, PlainValidator, SecretStr, model_validator

from reconciler.config.passwords import AddressWithPasswordFile, PasswordFile
from reconciler.config.values import Duration, Names, Section, Zone
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError

MAX_SOURCES = 256


class Connection(Section):
    url: SecretStr
    password: SecretStr | None = None
    password_file: Annotated[PasswordFile, PlainValidator(PasswordFile.open)] | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @property
    def address(self) -> Address:
        return self._address()

    def _address(self, name: str = "", others: tuple[Address, ...] = ()) -> Address:
        parsed = Address.parse(self.url.get_secret_value(), self.password.get_secret_value() if self.password else None)
        if self.password_file:
            return AddressWithPasswordFile(parsed.url, self.password_file, name, others)
        return Address(parsed.url, parsed.password, name, others)

    @model_validator(mode="after")
    def _is_url(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("has both password and password_file; keep one")
        try:
            _ = self.address
        except ConfigError as error:
            raise ValueError(str(error)) from None
        return self


class Warehouse(Connection):
    timezone: Zone | None = None


class Server(Warehouse):
    lag: Duration = 0
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$")] | None = None
    """What `{source}` stands for."""

    @property
    def label(self) -> str:
        """Its name, or else its URL without the scheme, the login and the options."""
        return self.name or self._address().place


class Source(Server):
    others: tuple[Server, ...] = ()
    """The rest of a list of sources."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return super().expand(value)
        if not 0 < len(value) <= MAX_SOURCES or not isinstance(first := super().expand(value[0]), dict):
            raise ValueError(f"must be a URL, or a list of 1 to {MAX_SOURCES} URLs")
        return first | {"others": value[1:]}

    @property
    def servers(self) -> tuple[Server, ...]:
        return self, *self.others

    @property
    def address(self) -> Address:
        if not self.others:
            return self._address()
        return self._address(self.label, tuple(other._address(other.label) for other in self.others))

    @model_validator(mode="after")
    def _servers_are_alike(self) -> Self:
        if len({server.label for server in self.servers}) < len(self.servers):
            raise ValueError("lists one database or one name twice; keep one, or give each its own name")
        if len({(server._address().scheme, server.timezone) for server in self.servers}) > 1:
            raise ValueError("lists databases of different kinds or time zones; give each kind a pipeline of its own")
        return self


class Connect(Connection):
    """Kafka Connect's REST API, and the pipeline's connectors in it."""

    source: Annotated[Names, Field(min_length=1)]
    sink: Names = ()
    ca_file: Path | None = None

    @model_validator(mode="after")
    def _is_http(self) -> Self:
        url = urlsplit(self.address.url)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.query:
            raise ValueError("url must be that of Kafka Connect's REST API, such as http://connect:8083")
        if self.address.password and not url.username:
            raise ValueError("has a password and no user; write the url like https://user@connect:8083")
        try:
            ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise ValueError(f"ca_file {self.ca_file} cannot be read: {error.strerror}") from None
        return self
