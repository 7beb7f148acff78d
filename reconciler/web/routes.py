"""The JSON API: each route once, for both the server and its OpenAPI description."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from types import UnionType
from typing import Any, get_args

import msgspec
from aiohttp import web

from reconciler.durations import now_us
from reconciler.history.trend import Trend, TrendStore
from reconciler.repair.signals import Repair, repair
from reconciler.status import answers, messages, muting
from reconciler.status.incidents import incidents
from reconciler.status.types import MAX_PAGE_SIZE, BadRequestError, KeyStory, Service, StuckPage, Vitals
from reconciler.status.verdicts import CAUSES, LISTED_STATES
from reconciler.web.parameters import Parameters, stuck_query

PREFIX = "/api/v1/"


@dataclass(frozen=True)
class Route:
    name: str
    summary: str
    answer: type | UnionType
    act: Callable[..., object]
    """Given the service, and then the body if the route has one, and else its Parameters."""
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    body: type | None = None
    status: int = 200
    reads_trends: bool = False
    """`act` is given the TrendStore too."""

    @property
    def answers(self) -> tuple[type, ...]:
        return get_args(self.answer) if isinstance(self.answer, UnionType) else (self.answer,)

    @property
    def method(self) -> str:
        return "POST" if self.body else "GET"


def _parameter(description: str, required: bool = False, **schema: Any) -> dict[str, Any]:
    return {"description": description, "required": required, "schema": {"type": "string"} | schema}


def _repair(service: Service, given: Parameters) -> Repair:
    limit = given.number("limit", MAX_PAGE_SIZE, messages.MAX_KEYS_PER_REQUEST)
    return repair(service, answers.status(service, given.required("table")), limit, given.flag("whole_table"))


def _forget(service: Service, request: messages.ForgetRequest) -> messages.Forgotten:
    service.forget(request.pipeline)
    return messages.Forgotten(request.pipeline)


def _incidents(service: Service, given: Parameters) -> messages.IncidentList:
    return messages.IncidentList(incidents(service, answers.status(service, given.required("table"))))


def _trend(service: Service, given: Parameters, trends: TrendStore) -> Trend:
    since = answers.moment("since", given.text("since") or "24h")
    return trends.trend(answers.status(service, given.required("table")), since, now_us())


_TABLE = {"table": _parameter("`<pipeline>.<table>`", required=True)}

ROUTES = (
    Route("tables", "Every table's status", messages.TableList, lambda s, _: messages.TableList(s.tables())),
    Route(
        "table",
        "One table's status, with its key columns",
        messages.TableDetail,
        lambda service, given: answers.detail(service, given.required("table")),
        _TABLE,
    ),
    Route(
        "stuck",
        "A page of findings, oldest first",
        StuckPage,
        lambda service, given: service.stuck(stuck_query(service, given)),
        {
            "table": _parameter("By default, all"),
            "state": _parameter("By default, every finding that is not muted", enum=LISTED_STATES),
            "cause": _parameter("By default, all", enum=CAUSES),
            "older_than": _parameter("A duration, such as `15m`"),
            "newer_than": _parameter("A duration, such as `2h`"),
            "limit": _parameter("Keys on a page", type="integer", minimum=1, maximum=MAX_PAGE_SIZE, default=100),
            "after": _parameter("The `next` of the page before"),
        },
    ),
    Route(
        "key",
        "One key's story",
        KeyStory,
        lambda service, given: answers.story(service, given.required("table"), given.key(), given.flag("live")),
        _TABLE
        | {
            "key": _parameter("Once for each part of the key", type="array", items={"type": "string"}),
            "key_json": _parameter('In place of `key`, where a part is NULL: `["7", null]`'),
            "live": _parameter("Read both databases now", type="boolean", default=False),
        },
    ),
    Route(
        "repair",
        "The Debezium signal that has the findings sent again. Sends nothing.",
        Repair,
        _repair,
        _TABLE
        | {
            "limit": _parameter(
                "Keys to name", type="integer", minimum=1, maximum=messages.MAX_KEYS_PER_REQUEST, default=MAX_PAGE_SIZE
            ),
            "whole_table": _parameter("Snapshot every row", type="boolean", default=False),
        },
    ),
    Route("incidents", "Findings summed up by cause and time, newest first", messages.IncidentList, _incidents, _TABLE),
    Route(
        "trend",
        "A table's count of findings over time",
        Trend,
        _trend,
        _TABLE | {"since": _parameter("A duration or a time. Seven days are kept.", default="24h")},
        reads_trends=True,
    ),
    Route("vitals", "This process's own health and counters", Vitals, lambda service, _: service.vitals()),
    Route("mute", "Accept findings for a time", messages.Muted, muting.mute, body=messages.MuteRequest),
    Route("unmute", "End mutes", messages.Unmuted, muting.unmute, body=messages.UnmuteRequest),
    Route(
        "recheck",
        "Queue a sweep of one table or of all. A table is `sweeping` until its verdicts are in.",
        messages.TableDetail | messages.RecheckedTables,
        answers.recheck,
        body=messages.RecheckRequest,
        status=202,
    ),
    Route(
        "forget",
        "Drop what the ledger holds of a pipeline that is no longer in the config",
        messages.Forgotten,
        _forget,
        body=messages.ForgetRequest,
    ),
)


def json_response(answer: object, status: int = 200) -> web.Response:
    # Unlike msgspec, json can write half a surrogate pair, which a key may hold.
    return web.json_response(text=json.dumps(msgspec.to_builtins(answer)) + "\n", status=status)


def api_routes(service: Service, trends: TrendStore) -> list[web.RouteDef]:
    async def describe(request: web.Request) -> web.Response:
        return json_response(openapi())

    return [*(_served(service, trends, route) for route in ROUTES), web.get(f"{PREFIX}openapi.json", describe)]


def _served(service: Service, trends: TrendStore, route: Route) -> web.RouteDef:
    act = partial(route.act, trends=trends) if route.reads_trends else route.act

    async def handle(request: web.Request) -> web.Response:
        given: Any = Parameters(request.query.items(), route.parameters)
        if route.body:
            try:
                given = msgspec.json.decode(await request.read(), type=route.body)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise BadRequestError(f"body: {error}") from None
        return json_response(await asyncio.to_thread(act, service, given), route.status)

    return web.route(route.method, PREFIX + route.name, handle)


def openapi() -> dict[str, Any]:
    types = list({kind: None for route in ROUTES for kind in (messages.Failure, *route.answers, route.body) if kind})
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")

    def content(*kinds: type) -> dict[str, Any]:
        choices = [references[types.index(kind)] for kind in kinds]
        return {"application/json": {"schema": {"anyOf": choices} if len(choices) > 1 else choices[0]}}

    paths: dict[str, Any] = {}
    for route in ROUTES:
        operation: dict[str, Any] = {
            "operationId": route.name,
            "summary": route.summary,
            "parameters": [{"name": name, "in": "query"} | rest for name, rest in route.parameters.items()],
            "responses": {
                str(route.status): {"description": "The answer", "content": content(*route.answers)},
                "default": {"description": "What is wrong, and the fix", "content": content(messages.Failure)},
            },
        }
        if route.body:
            operation["requestBody"] = {"required": True, "content": content(route.body)}
        paths[PREFIX + route.name] = {route.method.lower(): operation}
    failing = {"503": {"description": "No"}}
    for path, summary, failures in (
        ("/metrics", "Prometheus metrics", {}),
        ("/-/healthy", "Whether the main loop is turning", failing),
        ("/-/ready", "Whether the ledger is open and tables have been looked for", failing),
    ):
        responses = {"200": {"description": "Plain text", "content": {"text/plain": {}}}} | failures
        paths[path] = {"get": {"summary": summary, "security": [], "responses": responses}}
    reloaded = {"200": {"description": "Plain text"}, "400": {"description": "Why the former config stays in force"}}
    paths["/-/reload"] = {"post": {"summary": "Read this process's config again", "responses": reloaded}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "cdc-reconciler", "version": version("cdc-reconciler")},
        "paths": paths,
        "security": [{"token": []}, {}],
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
