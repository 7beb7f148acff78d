"""The on-call page. All that it shows follows from its address, so a link can be shared; it runs no script."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from aiohttp import web

from reconciler.core.keys import Parts
from reconciler.core.versions import iso
from reconciler.durations import now_us
from reconciler.status import answers, stories, verdicts
from reconciler.status.messages import MAX_REASON_LENGTH, MuteRequest, RecheckRequest, UnmuteRequest
from reconciler.status.typed_keys import read_key
from reconciler.status.types import Service
from reconciler.web.parameters import Parameters, stuck_query

TABLES_PER_PAGE = 100

_FILTERS = ("table", "state", "cause", "older_than", "newer_than", "limit")
_ASSETS = {"style.css": "text/css", "icon.svg": "image/svg+xml"}


def link(**parameters: Any) -> str:
    """Relative, so that the page works under a proxy's prefix."""
    given = {name: value for name, value in parameters.items() if value is not None and value != ""}
    return f"./?{urlencode(given, doseq=True, errors='surrogatepass')}" if given else "./"


def key_link(table: str, parts: Parts, **more: Any) -> str:
    if all(part is not None and part.isprintable() for part in parts):
        return link(table=table, key=parts, **more)
    return link(table=table, key_json=json.dumps(parts), **more)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("reconciler.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "link": link,
    "key_link": key_link,
    "show_key": verdicts.show_key,
    "verdicts": verdicts,
    "stories": stories,
    "LISTED_STATES": verdicts.LISTED_STATES,
    "MAX_REASON_LENGTH": MAX_REASON_LENGTH,
}


def page_routes(service: Service) -> list[web.RouteDef]:
    async def show(request: web.Request) -> web.Response:
        # Chats and dashboards add parameters of their own to a link, so unknown ones pass.
        return await asyncio.to_thread(_show, service, Parameters(request.query.items()))

    async def asset(request: web.Request) -> web.Response:
        name = request.path.lstrip("/")
        return web.Response(
            body=(files("reconciler.web") / "templates" / name).read_bytes(), content_type=_ASSETS[name]
        )

    def form(path: str, act: Callable[[Service, Parameters], str]) -> web.RouteDef:
        async def submit(request: web.Request) -> web.Response:
            given = Parameters(parse_qsl((await request.read()).decode(errors="replace"), keep_blank_values=True))
            return web.Response(status=303, headers={"Location": await asyncio.to_thread(act, service, given)})

        return web.post(path, submit)

    forms = [form("/mute", _mute), form("/unmute", _unmute), form("/recheck", _recheck)]
    return [web.get("/", show), *(web.get(f"/{name}", asset) for name in _ASSETS), *forms]


def failure(message: str, status: int) -> web.Response:
    return _render("failure.html", status, message=message, troubles=[])


def _render(template: str, status: int = 200, **values: Any) -> web.Response:
    html = _templates.get_template(template).render(now=iso(now_us()), **values)
    body = html.encode(errors="backslashreplace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


def _show(service: Service, given: Parameters) -> web.Response:
    troubles = verdicts.troubles(service.vitals())
    if (sought := given.text("find")) is not None:
        table = answers.detail(service, given.required("table"))
        return _found(service, table.table, sought, table.key_columns)
    if parts := given.key():
        story = answers.story(service, given.required("table"), parts)
        columns = answers.detail(service, story.table).key_columns
        return _render("key.html", troubles=troubles, story=story, columns=columns)
    if given.text("view") == "stuck" or any(map(given.text, _FILTERS)):
        return _render("stuck.html", troubles=troubles, **_stuck(service, given))
    return _render("tables.html", troubles=troubles, **_tables(service, given))


def _found(service: Service, table: str, sought: str, columns: list[str]) -> web.Response:
    """A pasted key often brings spaces along, but a key may also end in one."""
    parts = read_key(sought, columns)
    if service.key(table, parts) is None:
        parts = read_key(sought.strip(), columns)
    return web.Response(status=303, headers={"Location": key_link(table, parts)})


def _tables(service: Service, given: Parameters) -> dict[str, Any]:
    statuses = verdicts.worst_first(service.tables())
    sought, number = (given.text("q") or "").strip(), given.number("page", 1, 10**6)
    matching = [status for status in statuses if sought.casefold() in status.table.casefold()]
    return {
        "statuses": statuses,
        "tally": Counter(status.verdict for status in statuses),
        "shown": matching[(number - 1) * TABLES_PER_PAGE : number * TABLES_PER_PAGE],
        "q": sought,
        "next": link(q=sought, page=number + 1) if len(matching) > number * TABLES_PER_PAGE else None,
        "first": link(q=sought) if number > 1 else None,
    }


def _stuck(service: Service, given: Parameters) -> dict[str, Any]:
    query = stuck_query(service, given)
    found = service.stuck(query)
    filters = {name: given.text(name) or "" for name in _FILTERS} | {"view": "" if query.table else "stuck"}
    return {
        "table": answers.detail(service, query.table) if query.table else None,
        "keys": found.keys,
        "filters": filters,
        "next": link(**filters, after=found.next) if found.next else None,
        "first": link(**filters) if query.after else None,
    }


def _chosen(given: Parameters) -> dict[str, Any]:
    keys = [list(parts)] if (parts := given.key()) else []
    return {"table": given.required("table"), "keys": keys, "all": given.text("all") is not None}


def _back(given: Parameters, **more: str) -> str:
    table = given.required("table")
    return key_link(table, parts) if (parts := given.key()) else link(table=table, **more)


def _mute(service: Service, given: Parameters) -> str:
    request = MuteRequest(**_chosen(given), duration=given.required("for"), reason=given.required("reason"))
    answers.mute(service, request)
    return _back(given, state="muted")


def _unmute(service: Service, given: Parameters) -> str:
    answers.unmute(service, UnmuteRequest(**_chosen(given)))
    return _back(given)


def _recheck(service: Service, given: Parameters) -> str:
    answers.recheck(service, RecheckRequest(given.required("table")))
    return _back(given)
