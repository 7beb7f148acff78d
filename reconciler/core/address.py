"""Where a database is, with its password held apart so that the URL can be shown."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from reconciler.core.errors import ConfigError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9_-]*)(\+[A-Za-z0-9_]+)*://")
# Pasted passwords hold unescaped `@`, `/` and `#`, so the login ends at the last `@` before the options. These can hold
# one too, as in Azure's `appName=@shop@`.
_LOGIN = re.compile(
    r"(?P<user>[^:/]+://[^:/?[]*):(?!\d+(?:,[^/@?]*)?(?:/[^@?]*)?\?[\w.-]+=)(?P<password>.*?)"
    r"(?P<rest>@[^@/?]*/[^@?]*\?[\w.-]+=.*|@[^@]*)",
    re.DOTALL,
)
_IN_QUERY = re.compile(r"(?i)(?<=[?&])password=([^&]*)&?")
_SECRET_OPTION = re.compile(
    r"(?i)([?&][^=&]*(?:password|passwd|passphrase|pwd|secret|token|authMechanismProperties|credential(?!s)|"
    r"(?:account|access|master|sas)[._-]?key|sas[._-]|connection[._-]string|odbc_connect|authorization)[^=&]*=)([^&]*)"
)
# An option can hold a URL with a login of its own, as written or percent-encoded: an Iceberg catalogue's `uri` does.
_LOGIN_IN_OPTION = re.compile(r"(?i)(=[\w+%]+(?::|%3A)(?://|%2F%2F)[^&:/]*?(?::|%3A))([^&]*)(?=@|%40)")


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    """Without the password. Options may still be secret, so show `str(address)`."""
    password: str | None = field(default=None, repr=False)
    name: str = field(default="", repr=False)
    """Tells this server from the others, where a pipeline has several sources."""
    others: tuple["Address", ...] = field(default=(), repr=False)
    """Those other sources. A connector ignores them."""

    @classmethod
    def parse(cls, url: str, password: str | None = None) -> "Address":
        url = url.strip().removeprefix("jdbc:")
        if not _SCHEME.match(url):
            raise ConfigError("is not a URL; write it like mysql://reader@db:3306/shop or sqlite:///shop.db")
        found = None
        if login := _LOGIN.fullmatch(url):
            url, found = login["user"] + login["rest"], unquote(login["password"])
        if option := _IN_QUERY.search(url):
            url, found = _IN_QUERY.sub("", url).rstrip("?&"), unquote(option[1])
        return cls(url, found if password is None else password)

    @property
    def scheme(self) -> str:
        """Without a driver: `mysql` for `mysql+pymysql`."""
        return re.split("[+:]", self.url, maxsplit=1)[0].lower()

    @property
    def place(self) -> str:
        """The server and the database. The scheme, the login and the options do not change where a table lies."""
        return re.sub(r"^[^/]*//([^/]*@)?|\?.*", "", self.url)

    def scrub(self, text: str) -> str:
        """A driver's message, made safe to show."""
        for other in self.others:
            text = other.scrub(text)
        in_url = [value for _, value in _SECRET_OPTION.findall(self.url) + _LOGIN_IN_OPTION.findall(self.url)]
        secrets = {self.password or "", *map(unquote, in_url)} - {""}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
        return _SECRET_OPTION.sub(r"\1***", text)

    def __str__(self) -> str:
        return _LOGIN_IN_OPTION.sub(r"\1***", _SECRET_OPTION.sub(r"\1***", self.url))
