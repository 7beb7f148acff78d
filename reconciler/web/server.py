"""The HTTP server, on a thread of its own."""

import asyncio
import errno
import logging
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import LineTooLong
from aiohttp.typedefs import Handler

from reconciler.config import Config
from reconciler.config.values import split_listen
from reconciler.core.errors import ConfigError, ReconcilerError
from reconciler.history.trend import TrendStore
from reconciler.logs import scrub
from reconciler.status.messages import Failure
from reconciler.status.types import Service
from reconciler.web import access, metrics, page, views
from reconciler.web.errors import status_of
from reconciler.web.routes import api_routes, json_response

MAX_BODY_BYTES = 4 * 2**20
MAX_URL_BYTES = 2**16
"""The longest key fits, percent-encoded."""

_SAMPLE_PROCESS_EVERY_S = 2
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


class ListenError(ConfigError):
    """The address cannot be listened on."""


class _Connection(web.RequestHandler):
    """A request that cannot be parsed reaches no middleware, and aiohttp would answer in text and log a traceback."""

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        if status != 400:
            return super().handle_error(request, status, exc, message)
        too_long = f"the URL or a header is longer than {MAX_URL_BYTES:,} bytes; shorten it"
        response = json_response(Failure(too_long if isinstance(exc, LineTooLong) else "this is not valid HTTP"), 400)
        response.headers.update(_HEADERS)
        response.force_close()
        return response


@contextmanager
def serve(service: Service, config: Config, routes: Iterable[web.AbstractRouteDef] = ()) -> Iterator[tuple[str, int]]:
    """Yields the bound host and port. `routes` share the API's access rule and its answers to errors."""
    exposition = metrics.Exposition(service)
    application = _application(service, exposition, config)
    application.add_routes(routes)
    runner = web.AppRunner(application, shutdown_timeout=2)
    stop = asyncio.Event()
    servers: list[asyncio.Server] = []

    def connection() -> _Connection:
        assert runner.server
        options: dict[str, Any] = {"access_log": None, "max_line_size": MAX_URL_BYTES, "max_field_size": MAX_URL_BYTES}
        return _Connection(runner.server, loop=loop, **options)

    async def start() -> None:
        await runner.setup()
        servers.append(await loop.create_server(connection, sock=listener))

    async def finish() -> None:
        stop.set()
        for server in servers:
            server.close()
        await runner.cleanup()

    async def run() -> None:
        while not stop.is_set():
            try:
                await asyncio.wait_for(stop.wait(), _SAMPLE_PROCESS_EVERY_S)
            except TimeoutError:
                await asyncio.to_thread(exposition.sample_process)

    with _listen(config.listen) as listener:
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
        thread.start()
        sampling = asyncio.run_coroutine_threadsafe(run(), loop)
        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
            yield listener.getsockname()[:2]
        finally:
            asyncio.run_coroutine_threadsafe(finish(), loop).result()
            sampling.exception()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def url_of(address: tuple[str, int]) -> str:
    """Where this machine reaches a bound address."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
    return f"http://[{host}]:{address[1]}" if ":" in host else f"http://{host}:{address[1]}"


def _listen(listen: str) -> socket.socket:
    host, port = split_listen(listen)
    try:
        if ":" in host:
            return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=host == "::")
        return socket.create_server((host, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ListenError(f"listen: {listen} is in use; stop what listens there, or choose another port") from None
        cause = str(error.strerror).partition(" (while")[0]
        raise ListenError(f"listen: cannot listen on {listen} ({cause}); choose an address of this machine") from None


def _application(service: Service, exposition: metrics.Exposition, config: Config) -> web.Application:
    token = config.api_token.get_secret_value() if config.api_token else None
    trends = TrendStore(config.state_dir)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            access.check(request, token)
            response = await handler(request)
        except Exception as error:
            response = _failure(request, error)
        response.headers.update(_HEADERS)
        return response

    # These three stay on the loop, so that they answer while every thread waits for the service.
    async def scrape(request: web.Request) -> web.Response:
        response = web.Response(body=exposition.render(), headers={"Content-Type": metrics.CONTENT_TYPE})
        if not access.is_loopback(request.remote):
            response.enable_compression()
        return response

    async def healthy(request: web.Request) -> web.Response:
        return _probe(service.vitals().healthy, "healthy")

    async def ready(request: web.Request) -> web.Response:
        return _probe(service.vitals().ready, "ready")

    async def reload(request: web.Request) -> web.Response:
        await asyncio.to_thread(service.reload)
        return web.Response(text="reloaded\n")

    application = web.Application(middlewares=[guard], client_max_size=MAX_BODY_BYTES)
    application.add_routes([web.get("/metrics", scrape), web.get("/-/healthy", healthy), web.get("/-/ready", ready)])
    application.add_routes(
        [web.post("/-/reload", reload), *api_routes(service, trends), *page.page_routes(service, trends)]
    )
    return application


def _probe(true: bool, word: str) -> web.Response:
    return web.Response(text=f"{word}\n") if true else web.Response(text=f"not {word}\n", status=503)


def _failure(request: web.Request, error: Exception) -> web.Response:
    headers = {}
    if isinstance(error, web.HTTPException):
        status, message = error.status, error.text or error.reason
        if status in (404, 405):
            message = f"there is no {request.method} {request.path[:200]}; /api/v1/openapi.json lists the routes"
        headers = {name: error.headers[name] for name in ("Allow", "Location") if name in error.headers}
    elif isinstance(error, ReconcilerError):
        status, message = status_of(error), scrub(str(error))
    else:
        log.error("%s %s failed", request.method, request.path, exc_info=error)
        status, message = 500, "the daemon failed to answer; its log has the cause"
    if status == 401:
        headers["WWW-Authenticate"] = 'Basic realm="cdc-reconciler", charset="UTF-8"'
    in_browser = "text/html" in request.headers.get("Accept", "") and not request.path.startswith("/api/")
    response = views.failure(message, status) if in_browser else json_response(Failure(message), status)
    response.headers.update(headers)
    return response
