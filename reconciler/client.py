"""Asks a running daemon over HTTP. The commands, a cluster's workers and users' programs all use this client."""

import json
import os
import ssl
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from ipaddress import ip_address
from typing import Any, Self, TypeVar
from urllib.parse import urlencode, urlsplit

import httpx
import msgspec
from msgspec.structs import replace

from reconciler.core.errors import ConfigError, ReconcilerError, UnavailableError
from reconciler.history.trend import Trend, TrendPoint
from reconciler.repair.signals import Repair
from reconciler.status.commands import DEFAULT_URL
from reconciler.status.messages import (
    Failure,
    ForgetRequest,
    Forgotten,
    Incident,
    IncidentList,
    Muted,
    MuteRequest,
    RecheckedTables,
    RecheckRequest,
    TableDetail,
    TableList,
    Unmuted,
    UnmuteRequest,
)
from reconciler.status.types import (
    MAX_PAGE_SIZE,
    BadRequestError,
    KeyStory,
    NotFoundError,
    StuckKey,
    StuckPage,
    TableStatus,
    Vitals,
)

TIMEOUT_S = 60.0
KEYS_PER_STEP = 20_000
"""A bulk mute takes a request for each so many keys, so that none runs into a time limit."""

_ERRORS: dict[int, type[ReconcilerError]] = {400: BadRequestError, 404: NotFoundError, 503: UnavailableError}
_Answer = TypeVar("_Answer")
_Key = Sequence[str | int | None]


class NoDaemonError(UnavailableError):
    """Nothing answered at the address, or something that is not a daemon did."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause
        """Without the address and the advice."""


class Client:
    """Each method raises ReconcilerError. UnavailableError means that a later call may work.

    `token` is the daemon's `api_token`, by default RECONCILER_TOKEN. Durations are text, such as "15m". Threads may
    share a client. With `use_proxy` false, HTTP_PROXY and HTTPS_PROXY are ignored, as they always are for this machine.
    """

    def __init__(
        self, url: str = DEFAULT_URL, token: str | None = None, *, timeout: float = TIMEOUT_S, use_proxy: bool = True
    ) -> None:
        self.url = _base_url(url)
        token = (os.environ.get("RECONCILER_TOKEN", "") if token is None else token).strip()
        if not token.isprintable():
            raise ConfigError("RECONCILER_TOKEN: holds a line break or a control character; set it to the token alone")
        self._http = httpx.Client(
            headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
            timeout=timeout,
            trust_env=use_proxy and not _is_this_machine(urlsplit(self.url).hostname or ""),
            # The system's authorities, which hold a company's own. They are slow to load, and plain HTTP needs none.
            verify=ssl.create_default_context() if self.url.startswith("https") else False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def tables(self) -> list[TableStatus]:
        return self._get("tables", TableList).tables

    def table(self, name: str) -> TableDetail:
        return self._get("table", TableDetail, table=name)

    def vitals(self) -> Vitals:
        return self._get("vitals", Vitals)

    def stuck(
        self,
        table: str | None = None,
        *,
        state: str | None = None,
        cause: str | None = None,
        older_than: str | None = None,
        newer_than: str | None = None,
    ) -> Iterator[StuckKey]:
        """Every finding that matches, oldest first. Pages are fetched as they are needed."""
        filters = {"table": table, "state": state, "cause": cause, "older_than": older_than, "newer_than": newer_than}
        page = self.stuck_page(MAX_PAGE_SIZE, None, **filters)
        yield from page.keys
        while page.next:
            page = self.stuck_page(MAX_PAGE_SIZE, page.next, **filters)
            yield from page.keys

    def stuck_page(self, limit: int, after: str | None = None, **filters: str | None) -> StuckPage:
        return self._get("stuck", StuckPage, limit=limit, after=after, **filters)

    def key(self, table: str, *parts: str | int | None, live: bool = False) -> KeyStory:
        """With `live`, both databases are read now."""
        return self._get("key", KeyStory, table=table, key_json=json.dumps(parts), live=live or None)

    def incidents(self, table: str) -> list[Incident]:
        return self._get("incidents", IncidentList, table=table).incidents

    def trend(self, table: str, since: str = "24h") -> list[TrendPoint]:
        return self._get("trend", Trend, table=table, since=since).points

    def repair(self, table: str, *, limit: int = MAX_PAGE_SIZE, whole_table: bool = False) -> Repair:
        """The signal that has the findings sent again. Nothing is sent."""
        return self._get("repair", Repair, table=table, limit=limit, whole_table=whole_table)

    def recheck(self, table: str) -> TableDetail:
        """Asks for a sweep, and does not wait for it."""
        return self._post("recheck", TableDetail, RecheckRequest(table))

    def recheck_all(self) -> RecheckedTables:
        return self._post("recheck", RecheckedTables, RecheckRequest(all=True))

    def mute(
        self,
        table: str,
        keys: Iterable[_Key] = (),
        *,
        duration: str,
        reason: str,
        all: bool = False,
        progress: Callable[[int], None] | None = None,
        **filters: Any,
    ) -> int:
        """Returns how many it muted. With `all`, filters are those of `stuck`, and `found_before`."""
        named = list(map(list, keys))
        request = MuteRequest(table=table, keys=named, all=all, duration=duration, reason=reason, **filters)
        return self._in_steps(request, progress)

    def unmute(
        self,
        table: str,
        keys: Iterable[_Key] = (),
        *,
        all: bool = False,
        progress: Callable[[int], None] | None = None,
        **filters: Any,
    ) -> int:
        return self._in_steps(UnmuteRequest(table=table, keys=list(map(list, keys)), all=all, **filters), progress)

    def forget(self, pipeline: str) -> Forgotten:
        """Drops what the ledger holds of a pipeline that is no longer in the config."""
        return self._post("forget", Forgotten, ForgetRequest(pipeline))

    def request(self, path: str, body: bytes | None = None, timeout: float | None = None) -> bytes:
        """A GET, or a POST if there is a body. A redirect is not followed, as it would take the token elsewhere."""
        method = "GET" if body is None else "POST"
        try:
            response = self._http.request(method, self.url + path, content=body, timeout=timeout or self._http.timeout)
        except httpx.InvalidURL as error:
            raise BadRequestError(f"the request cannot be sent to {self.url}: {error}") from None
        except (httpx.HTTPError, UnicodeError) as error:
            raise NoDaemonError(
                f"no daemon answers at {self.url} ({error}); "
                "start one with `reconciler run`, or give its address in --url or RECONCILER_URL",
                str(error),
            ) from None
        if response.is_success:
            return response.content
        failure = self._decode(response.content, Failure, response.status_code)
        raise _ERRORS.get(response.status_code, ReconcilerError)(failure.error)

    def _in_steps(self, request: UnmuteRequest, progress: Callable[[int], None] | None) -> int:
        """`progress` is told the count so far, after each step but the last."""
        total, most = 0, request.limit or sys.maxsize
        while True:
            request = replace(request, limit=min(KEYS_PER_STEP, most - total)) if request.all else request
            answer: Muted | Unmuted
            if isinstance(request, MuteRequest):
                total += (answer := self._post("mute", Muted, request)).muted
            else:
                total += (answer := self._post("unmute", Unmuted, request)).unmuted
            if not answer.next or total >= most:
                return total
            if progress:
                progress(total)
            request = replace(request, after=answer.next)

    def _get(self, route: str, answer: type[_Answer], **parameters: object) -> _Answer:
        query = urlencode({name: value for name, value in parameters.items() if value is not None}, errors="replace")
        return self._decode(self.request(f"/api/v1/{route}?{query}"), answer)

    def _post(self, route: str, answer: type[_Answer], body: msgspec.Struct) -> _Answer:
        # Unlike msgspec, json can write and read half a surrogate pair, which a key may hold.
        return self._decode(self.request(f"/api/v1/{route}", json.dumps(msgspec.to_builtins(body)).encode()), answer)

    def _decode(self, content: bytes, answer: type[_Answer], status: int = 200) -> _Answer:
        try:
            return msgspec.convert(json.loads(content), answer)
        except ValueError:
            cause = f"answered {status}, and not as a daemon does"
            raise NoDaemonError(f"{self.url} {cause}; check --url", f"it {cause}") from None


def _base_url(url: str) -> str:
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(f"--url: is not an address, such as {DEFAULT_URL}")
    if parts.username is not None:
        raise ConfigError("--url: holds a login; put the daemon's api_token in RECONCILER_TOKEN instead")
    # A link copied from the page has a query.
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"


def _is_this_machine(host: str) -> bool:
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"
