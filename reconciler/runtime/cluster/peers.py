"""How workers ask each other about their shards: MessagePack over the API's own server, under its access rule."""

import asyncio
import json
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from msgspec import Struct

from reconciler.core.errors import UnavailableError
from reconciler.core.keys import Key
from reconciler.status.types import BadRequestError, StuckQuery
from reconciler.verdict.observations import Mute

PATH = "/cluster/v1"

_Answer = TypeVar("_Answer")


class AskReport(Struct, tag=True):
    catalogues: list[int] | None
    """Those whose plans the asker has."""


class AskStuck(Struct, tag=True):
    query: StuckQuery
    now: int


class AskKey(Struct, tag=True):
    table: str
    key: Key


class AskMute(Struct, tag=True):
    mute: Mute


class AskSweep(Struct, tag=True):
    table: str


Question: TypeAlias = AskReport | AskStuck | AskKey | AskMute | AskSweep


class Request(Struct):
    cluster: str
    shards: list[int]
    """Those that the asker takes this worker to own."""
    question: Question


def route(answer: Callable[[Request], object]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        try:
            asked = msgspec.msgpack.decode(await request.read(), type=Request)
        except msgspec.DecodeError as error:
            raise BadRequestError(f"{PATH} is for the workers of a cluster: {error}") from None
        body = await asyncio.to_thread(lambda: msgspec.msgpack.encode(answer(asked)))
        return web.Response(body=body, content_type="application/msgpack")

    return web.post(PATH, handle)


def ask(url: str, token: str | None, request: Request, answer: type[_Answer] | Any, timeout_s: float) -> _Answer:
    """Raises BadRequestError if the question is wrong, and else UnavailableError."""
    headers = {"Authorization": f"Bearer {token.strip()}".encode()} if token else {}
    try:
        with closing(HTTPConnection(urlsplit(url).netloc, timeout=timeout_s)) as connection:
            connection.request("POST", PATH, msgspec.msgpack.encode(request), headers)
            response = connection.getresponse()
            body = response.read()
        if response.status == 200:
            decoded: _Answer = msgspec.msgpack.decode(body, type=answer)
            return decoded
        cause = str(json.loads(body)["error"])
    except (OSError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or str(error)
    except (ValueError, KeyError, TypeError):
        cause = "it does not answer as a worker does; check cluster.advertise"
    else:
        if response.status == 400:
            raise BadRequestError(cause)
    raise UnavailableError(f"{describe(request.shards)} cannot be reached at {url}: {cause}")


def describe(shards: list[int]) -> str:
    return f"shard {shards[0]}" + (f" and {len(shards) - 1} more" if len(shards) > 1 else "")
