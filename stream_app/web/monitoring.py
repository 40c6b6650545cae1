"""GET /health and GET /metrics, on both kinds of worker."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from stream_app.web.backend import Worker, promptly
from stream_app.web.guard import Guard
from stream_app.web.responses import json_response


class Monitoring:
    def __init__(self, worker: Worker, guard: Guard) -> None:
        self._worker = worker
        self._guard = guard

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/health", self._health, name="public.health"), web.get("/metrics", self._metrics)]

    async def _health(self, request: web.Request) -> web.Response:
        problem = self._worker.problem()
        if problem is None:
            return json_response({"status": "ok"})
        # The cause may name our brokers, which is not for everyone who can reach the port.
        cause = {"problem": problem} if self._guard.trusts(request) else {}
        return json_response({"status": "failing", **cause}, 503)

    async def _metrics(self, _request: web.Request) -> web.Response:
        status = await promptly(self._worker.status())
        text = self._worker.metrics.render(self._worker.problem() is None, status)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})
