"""The HTTP server, which shares its worker's event loop."""

import asyncio
import errno
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

from stream_app.contract.messages import MAX_MESSAGE_BYTES
from stream_app.errors import StreamAppError
from stream_app.settings import Settings
from stream_app.web.api import Api
from stream_app.web.backend import ServeWorker, Worker
from stream_app.web.connections import Connections, file_limit
from stream_app.web.console import Console
from stream_app.web.guard import Guard, add_security_headers, is_loopback
from stream_app.web.monitoring import Monitoring
from stream_app.web.responses import errors_as_json

_SHUTDOWN_SECONDS = 1
# The rest of the process's files are left to Kafka and Redis, even where one process has both roles.
_SHARE_OF_FILES = {"serve": 1 / 2, "learn": 1 / 8}
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _is_our_fault(record: logging.LogRecord) -> bool:
    # aiohttp logs malformed HTTP with the offending line, and that may be the one with the token.
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


@asynccontextmanager
async def serve_http(settings: Settings, worker: Worker, default_port: int) -> AsyncIterator[str]:
    """Listen while the block runs, and give it the URL."""
    token = settings.http_token.get_secret_value().strip() if settings.http_token else None
    if not token and not is_loopback(settings.http_host):
        raise StreamAppError(
            f"http_host {settings.http_host!r} is not loopback, so STREAM_APP_HTTP_TOKEN must be set"
        )
    port = default_port if settings.http_port is None else settings.http_port
    with _listen(settings.http_host, port) as listener:
        runner = web.AppRunner(
            _application(worker, Guard(token), settings),
            access_log=None,
            logger=log,
            shutdown_timeout=_SHUTDOWN_SECONDS,
            keepalive_timeout=settings.http_idle_timeout,
        )
        await runner.setup()
        try:
            url = _url(listener)
            most = int(_SHARE_OF_FILES[worker.role] * file_limit())
            connections = Connections(cast(web.Server, runner.server), most)
            with closing(await asyncio.get_running_loop().create_server(connections.accept, sock=listener)):
                yield url
        finally:
            await runner.cleanup()


def _application(worker: Worker, guard: Guard, settings: Settings) -> web.Application:
    app = web.Application(
        middlewares=[errors_as_json, guard.middleware(_is_public)], client_max_size=MAX_MESSAGE_BYTES
    )
    app.on_response_prepare.append(add_security_headers)
    app.add_routes(Monitoring(worker, guard).routes())
    if worker.role == "serve":
        serving = cast(ServeWorker, worker)
        app.add_routes(Api(serving, settings.http_idle_timeout).routes())
        app.add_routes(Console(serving, settings.namespace).routes())
    return app


def _is_public(request: web.Request) -> bool:
    return (request.match_info.route.name or "").startswith("public.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StreamAppError(
                f"HTTP port {port} is in use; choose another with STREAM_APP_HTTP_PORT"
            ) from None
        raise StreamAppError(f"cannot listen for HTTP on {host}:{port}: {error.strerror}") from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _EVERY_ADDRESS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
