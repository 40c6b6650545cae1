"""The topics' messages, checks and limits over HTTP, and an experiment's results."""

import asyncio
import secrets
import time
from collections import Counter
from functools import partial

import msgspec
from aiohttp import web
from msgspec.json import Decoder

from stream_app.broker.in_order import Written
from stream_app.contract.dating import now
from stream_app.contract.messages import (
    EVENT_TYPES,
    ErrorReply,
    Id,
    Problem,
    Request,
    decode,
    id_text,
)
from stream_app.contract.unknown_fields import EventDecoder
from stream_app.errors import InvalidMessage
from stream_app.web.backend import ServeWorker, require_loaded
from stream_app.web.responses import Refusal, json_response

# A few milliseconds of checking, so that other requests are answered between the slices.
_EVENTS_PER_SLICE = 1000


class _Named(msgspec.Struct):
    """As much of a bad request as its error reply needs."""

    request_id: Id


def _new_request_id() -> str:
    return secrets.token_hex(8)


class _HttpRequest(Request):
    request_id: Id = msgspec.field(default_factory=_new_request_id)


_REQUEST = Decoder(_HttpRequest)
_NAMED = Decoder(_Named)
_ARRAY = Decoder(list[msgspec.Raw])


class Api:
    """`patience` is the seconds that a body may take to arrive."""

    def __init__(self, worker: ServeWorker, patience: float) -> None:
        self._worker, self._patience = worker, patience

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/recommend", self._recommend),
            web.get("/experiment", self._experiment),
            *(
                web.post(f"/events/{topic}", partial(self._publish, topic, EventDecoder(event_type)))
                for topic, event_type in EVENT_TYPES.items()
            ),
        ]

    async def _recommend(self, http_request: web.Request) -> web.Response:
        body = await _read(http_request, self._patience)
        require_loaded(self._worker)
        started = time.perf_counter()
        try:
            request = self._worker.experiment.read_request(body, _REQUEST)
            id_text(request.request_id, "request_id")
            if request.reply_to is not None:
                raise InvalidMessage("reply_to has no meaning over HTTP, where the reply is the response")
        except InvalidMessage as error:
            refusal = ErrorReply(_request_id(body), Problem("invalid_request", str(error)))
            self._worker.metrics.count_outcomes([refusal])
            self._worker.metrics.latencies.add([time.perf_counter() - started])
            return json_response(refusal, 400)
        reply = await self._worker.recommend(request)
        if isinstance(reply, ErrorReply):
            return json_response(reply, 500 if reply.error.code == "ranking_failed" else 400)
        return json_response(reply)

    async def _experiment(self, http_request: web.Request) -> web.Response:
        return json_response(await self._worker.experiment_results(http_request.query.get("id")))

    async def _publish(self, topic: str, decoder: EventDecoder, http_request: web.Request) -> web.Response:
        body = await _read(http_request, self._patience)
        require_loaded(self._worker)
        try:
            events = await self._checked_events(body, decoder)
        except InvalidMessage as error:
            raise Refusal(400, "invalid_event", str(error)) from None
        await self._worker.publish(topic, events)
        return json_response({"accepted": len(events)}, 202)

    async def _checked_events(self, body: bytes, decoder: EventDecoder) -> list[Written]:
        """Each keeps its own JSON, so that a learn worker counts its unknown fields."""
        checker, unknown = self._worker.checker(), Counter[str]()

        def checked(value: bytes) -> Written:
            checker.add(event := decoder.decode(value, unknown), now())
            return event, value

        if not body.lstrip().startswith(b"["):
            return [checked(body)]
        events: list[Written] = []
        for index, element in enumerate(decode(body, _ARRAY)):
            try:
                events.append(checked(bytes(element)))
            except InvalidMessage as error:
                raise InvalidMessage(f"event at index {index}: {error}; nothing was published") from None
            if len(events) % _EVENTS_PER_SLICE == 0:
                await asyncio.sleep(0)
        return events


async def _read(request: web.Request, patience: float) -> bytes:
    try:
        if request.content.is_eof():  # As it nearly always is, which saves a timer.
            return await request.read()
        async with asyncio.timeout(patience):
            return await request.read()
    except TimeoutError:
        raise Refusal(408, "timeout", f"the body did not arrive within {patience:g} s") from None
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, "too_large", "the body is past the limit of 1 MB") from None
    except (web.RequestPayloadError, ConnectionError):
        raise InvalidMessage("the body is cut short, or not encoded as its headers say") from None


def _request_id(body: bytes) -> str | int:
    try:
        return decode(body, _NAMED).request_id
    except InvalidMessage:
        return _new_request_id()
