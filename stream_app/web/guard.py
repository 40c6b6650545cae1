"""Who may call: whoever holds the token or, without one, programs on this machine but no web site."""

import hmac
import ipaddress
import re
from collections.abc import Callable
from functools import lru_cache

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stream_app.web.responses import Refusal

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "stream-app",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """Judged by the text alone: what a name resolves to is up to whoever owns the name."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, token: str | None) -> None:
        self._token = token.encode() if token else None

    def trusts(self, request: web.Request) -> bool:
        return self._objection(request) is None

    def middleware(self, is_public: Callable[[web.Request], bool]) -> Middleware:
        """Routes are closed unless `is_public` says that they hold no data, and so need no token."""

        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            objection = self._objection(request)
            if objection and not (self._token and is_public(request)):
                raise objection
            # A page on another site can send any other type without the browser asking us first.
            if request.method == "POST" and request.content_type != "application/json":
                raise Refusal(415, "unsupported_media_type", "send Content-Type: application/json")
            return await handler(request)

        return guard

    def _objection(self, request: web.Request) -> Refusal | None:
        if self._token:
            scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
            matches = hmac.compare_digest(offered.strip().encode(errors="surrogateescape"), self._token)
            if matches and scheme.lower() == "bearer":
                return None
            message = "send the worker's token as Authorization: Bearer TOKEN"
            return Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
        host = request.headers.get("Host", "")
        if not _names_loopback(host):
            message = "Host must be localhost or a loopback address; other names need STREAM_APP_HTTP_TOKEN"
            return Refusal(403, "forbidden", message)
        if request.headers.get("Origin") not in (None, f"http://{host}"):
            return Refusal(403, "forbidden", "pages of other origins may not call this worker")
        return None


@lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    parts = _HOST_AND_PORT.fullmatch(host_header)
    return parts is not None and is_loopback(parts["ipv6"] or parts["name"])


async def add_security_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
