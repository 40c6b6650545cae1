"""The console's files, and the look-ups that it makes beside the public routes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from stream_app.contract.dating import SECOND
from stream_app.contract.messages import id_text
from stream_app.errors import Unavailable
from stream_app.model import browsing
from stream_app.web.backend import ServeWorker, promptly, require_loaded
from stream_app.web.metrics import LATENCY_BOUNDS
from stream_app.web.responses import json_response

_FILES = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_MATCHES = 6
_CATEGORIES = 10
_DEAD_LETTERS = 10
# As many as a list reads by default, so that the page has a title for each item that a reason names.
_HISTORY = 1000

Match = TypeVar("Match")
Parameters = Mapping[str, str]
Lookup = Callable[[Parameters], Awaitable[object]]


class Console:
    def __init__(self, worker: ServeWorker, namespace: str) -> None:
        self._worker = worker
        self._namespace = namespace

    def routes(self) -> list[web.RouteDef]:
        lookups: dict[str, Lookup] = {
            "setup": self._setup,
            "users": self._users,
            "items": self._items,
            "categories": self._categories,
            "history": self._history,
            "dead-letters": self._dead_letters,
        }
        return [
            *(_file_route(file) for file in _FILES.iterdir() if file.suffix in _CONTENT_TYPES),
            *(web.get(f"/console/{name}", partial(self._answer, lookup)) for name, lookup in lookups.items()),
            web.get("/console/activity", self._activity),
        ]

    async def _answer(self, lookup: Lookup, request: web.Request) -> web.Response:
        require_loaded(self._worker)
        return json_response(await lookup(request.query))

    async def _setup(self, _: Parameters) -> object:
        algorithms = [
            {"name": each.name, "title": each.title, "about": each.about, "from_seeds": each.from_seeds}
            for each in self._worker.algorithms.values()
        ]
        return {"namespace": self._namespace, "scale": self._worker.scale, "algorithms": algorithms}

    async def _users(self, parameters: Parameters) -> object:
        return await _first_matches(browsing.scan_users(self._worker.model.state, parameters.get("q", "")))

    async def _items(self, parameters: Parameters) -> object:
        found = await _first_matches(browsing.scan_items(self._worker.model.state, parameters.get("q", "")))
        return [{"item_id": item.item_id, "title": item.title} for item in found]

    async def _categories(self, _: Parameters) -> object:
        return browsing.top_categories(self._worker.model.state, _CATEGORIES)

    async def _history(self, parameters: Parameters) -> object:
        user_id = id_text(parameters.get("user_id", ""), "user_id")
        history = self._worker.model.history(user_id, _HISTORY + 1)
        entries = [
            {
                "item_id": entry.item_id,
                "title": entry.title,
                "rating": entry.rating,
                "mark": entry.mark,
                "interaction": entry.interaction,
                "time": entry.time / SECOND,
            }
            for entry in history[:_HISTORY]
        ]
        interests = browsing.interests(self._worker.model.state, user_id)
        return {"entries": entries, "more": len(history) > _HISTORY, "interests": interests}

    async def _dead_letters(self, _: Parameters) -> object:
        letters = await promptly(self._worker.latest_dead_letters(_DEAD_LETTERS))
        if letters is None:
            raise Unavailable("Kafka did not give the dead letters in time")
        return letters

    async def _activity(self, _request: web.Request) -> web.Response:
        """Running totals, from whose differences the page works out rates and quantiles."""
        worker = self._worker
        status, events = await asyncio.gather(promptly(worker.status()), promptly(worker.events_seen()))
        latency_counts, _ = worker.metrics.latencies.totals()
        return json_response(
            {
                "time": time.time(),
                "problem": worker.problem(),
                "status": status,
                "events": events,
                "replies": worker.metrics.replies,
                "latency_bounds": LATENCY_BOUNDS,
                "latency_counts": latency_counts,
            }
        )


async def _first_matches(slices: Iterator[list[Match]]) -> list[Match]:
    """A search that finds nothing reads every id, so requests are answered between its slices."""
    found: list[Match] = []
    for matches in slices:
        found += matches
        if len(found) >= _MATCHES:
            break
        await asyncio.sleep(0)
    return found[:_MATCHES]


def _file_route(file: Path) -> web.RouteDef:
    content = file.read_bytes()

    async def send(_request: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_CONTENT_TYPES[file.suffix], charset="utf-8")

    path = "/" if file.name == "index.html" else f"/static/{file.name}"
    return web.get(path, send, name=f"public.{file.name}")
