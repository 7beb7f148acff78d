"""The on-call page's routes and forms. All that it shows follows from its address, and it runs no script."""

import asyncio
from collections.abc import Callable
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web

from reconciler.core.errors import ReconcilerError, UnavailableError
from reconciler.core.versions import SECOND
from reconciler.durations import now_us
from reconciler.history.trend import TrendStore
from reconciler.status import answers, muting
from reconciler.status.commands import DEFAULT_URL
from reconciler.status.messages import MuteRequest, RecheckRequest, UnmuteRequest
from reconciler.status.types import BadRequestError, Service
from reconciler.web.links import FILTERS, key_link, link
from reconciler.web.parameters import Parameters
from reconciler.web.views import Views

_ASSETS = {"style.css": "text/css", "icon.svg": "image/svg+xml"}
_MOST = 10**9 - 1


def page_routes(service: Service, trends: TrendStore) -> list[web.RouteDef]:
    async def show(request: web.Request) -> web.Response:
        # Chats and dashboards add parameters of their own to a link, so unknown ones pass.
        return await asyncio.to_thread(Views(service, trends, Parameters(request.query.items()), _url(request)).show)

    async def asset(request: web.Request) -> web.Response:
        name = request.path.lstrip("/")
        return web.Response(
            body=(files("reconciler.web") / "templates" / name).read_bytes(), content_type=_ASSETS[name]
        )

    def form(path: str, act: Callable[[Service, Parameters], str]) -> web.RouteDef:
        async def submit(request: web.Request) -> web.Response:
            given = Parameters(parse_qsl((await request.read()).decode(errors="replace"), keep_blank_values=True))
            try:
                return web.Response(status=303, headers={"Location": await asyncio.to_thread(act, service, given)})
            except (BadRequestError, UnavailableError) as error:
                return await asyncio.to_thread(again, request, given, error)

        return web.post(path, submit)

    def again(request: web.Request, given: Parameters, error: ReconcilerError) -> web.Response:
        return Views(service, trends, given, _url(request), error).show()

    forms = [form("/mute", _mute), form("/unmute", _unmute), form("/recheck", _recheck)]
    return [web.get("/", show), *(web.get(f"/{name}", asset) for name in _ASSETS), *forms]


def _url(request: web.Request) -> str:
    """For the commands that the page prints. Behind a proxy, the reader's own address for the daemon is not known."""
    proxied = any(name in request.headers for name in ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host"))
    return DEFAULT_URL if proxied or request.host == "localhost:8642" else f"http://{request.host}"


def _chosen(given: Parameters) -> dict[str, Any]:
    if parts := given.key():
        return {"table": given.required("table"), "keys": [list(parts)]}
    chosen = {"table": given.required("table"), "all": given.text("all") is not None}
    return chosen | {"found_before": given.text("found_before"), "limit": given.number("count", _MOST, _MOST)}


def _filters_as_shown(given: Parameters) -> dict[str, Any]:
    """The page may have stood open for a while, and its keys have aged since."""
    waited = now_us() - answers.moment("found_before", given.text("found_before") or "now")
    ages = {name: given.duration(name) for name in ("older_than", "newer_than")}
    filters = {name: f"{max(age + waited, 0) / SECOND:f}s" for name, age in ages.items() if age is not None}
    return filters | {"state": given.text("state"), "cause": given.text("cause")}


def _back(given: Parameters, **more: Any) -> str:
    if parts := given.key():
        return key_link(given.required("table"), parts, **more)
    return link(**{name: given.text(name) for name in FILTERS} | more)


def _mute(service: Service, given: Parameters) -> str:
    chosen = _chosen(given) | _filters_as_shown(given)
    muted = muting.mute(service, MuteRequest(**chosen, duration=given.required("for"), reason=given.required("reason")))
    return (
        _back(given, muted=muted.muted)
        if given.key()
        else link(table=chosen["table"], state="muted", muted=muted.muted)
    )


def _unmute(service: Service, given: Parameters) -> str:
    return _back(given, unmuted=muting.unmute(service, UnmuteRequest(**_chosen(given))).unmuted)


def _recheck(service: Service, given: Parameters) -> str:
    answers.recheck(service, RecheckRequest(given.required("table")))
    return _back(given, queued=1)
