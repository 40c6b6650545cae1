"""The way of a request that comes through Kafka: read, admitted, ranked and delivered."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import msgspec

from stream_app.agents.in_hand import Asked, InHand
from stream_app.agents.replies import Envelope, encode_reply
from stream_app.agents.waiting import Line, Waiting
from stream_app.broker.dead_letters import dead_letter
from stream_app.broker.fetcher import Fetched
from stream_app.broker.publisher import Record
from stream_app.contract.messages import ErrorReply, Problem, Reply, Request, id_text
from stream_app.errors import InvalidMessage, Unavailable
from stream_app.store.overview import count_dead_letters

if TYPE_CHECKING:
    from stream_app.agents.serve import ServeWorker

_MOST_RECORDS = 5_000

_requests = msgspec.json.Decoder(Request)
_envelopes = msgspec.json.Decoder(Envelope)


class _Read(Waiting):
    asked: Asked
    # Milliseconds by the brokers' clock. A sender's clock says nothing about how long a request has waited.
    sent: int | None


class _Answered(NamedTuple):
    request: Request | Envelope
    reply: Reply | ErrorReply
    asked: Asked
    since: float


class Requests:
    def __init__(self, worker: "ServeWorker") -> None:
        self._worker, self._topics, self._clock = worker, worker.topics, worker.publisher.clock
        self.in_hand = InHand(worker.feed)
        self._line = Line[_Read](worker.courier.congestion)
        worker.feed.on_overdue = self._abandon

    async def read(self) -> Asked:
        worker = self._worker
        await self.in_hand.room()
        batch = await worker.outages.retry(partial(worker.feed.next_batch, _MOST_RECORDS))
        # Until a reply has been acknowledged, the requests themselves are all that shows the brokers' clock.
        sent = [record.timestamp for record in batch.records if record.dated_by_broker]
        broker_time = max(self._clock.milliseconds(), max(sent, default=0))
        age, now = (broker_time - min(sent, default=broker_time)) / 1000, time.monotonic()
        size = sum(len(record.value or b"") for record in batch.records)
        asked = Asked(
            batch, worker.freshness.promise(age), now, now - age, broker_time, size, len(batch.records)
        )
        self.in_hand.add(asked)
        return asked

    async def admit(self, asked: Asked) -> None:
        """Line up the sound requests, refuse the others, and send dead letters where there is no id."""
        if asked.is_abandoned:
            return
        asked.held = time.monotonic() - asked.read_at
        sound, refused, letters = [], [], []
        for record in asked.batch.records:
            sent = record.timestamp if record.dated_by_broker else None
            since = asked.read_at - (0 if sent is None else (asked.broker_time - sent) / 1000)
            try:
                request, problem = self._request_in(record)
            except InvalidMessage as error:
                letters.append(dead_letter(record, error))
                continue
            if problem:
                refused.append(_Answered(request, ErrorReply(request.request_id, problem), asked, since))
            else:
                assert isinstance(request, Request)
                sound.append(_Read(request, asked.promise, since, asked, sent))
        asked.batch.records.clear()  # A backlog would otherwise be held twice.
        self._line.add(sound)
        self._send(refused)
        if letters:
            await self._send_dead_letters(letters, asked)

    async def run(self) -> NoReturn:
        while True:
            due, answered = [], []
            for each in await self._line.next_slice():
                if problem := self._expiry_of(each):
                    refusal = ErrorReply(each.request.request_id, problem)
                    answered.append(_Answered(each.request, refusal, each.asked, each.since))
                else:
                    due.append(each)
            for each, reply in zip(due, self._worker.answer(due), strict=True):
                answered.append(_Answered(each.request, reply, each.asked, each.since))
            self._send(answered)

    def _request_in(self, record: Fetched) -> tuple[Request | Envelope, Problem | None]:
        request: Request | Envelope
        try:
            request, problem = self._worker.experiment.read_request(record.value, _requests), None
        except InvalidMessage as error:
            request, problem = _envelope(record.value, error), Problem("invalid_request", str(error))
        id_text(request.request_id, "request_id")
        if isinstance(request.reply_to, str) and not self._topics.may_reply_to(request.reply_to):
            rule = f"reply_to must be a topic whose name starts with {self._topics.replies}."
            request.reply_to, problem = None, Problem("bad_reply_to", rule)
        return request, problem

    def _expiry_of(self, read: _Read) -> Problem | None:
        """The wait for freshness does not count, since it is the request's own and ends in a list."""
        if (timeout_ms := read.request.timeout_ms) is None or read.sent is None:
            return None
        # The brokers' clock may have become known only since it was read.
        age_ms = max(1000 * (time.monotonic() - read.since), self._clock.milliseconds() - read.sent)
        if age_ms - 1000 * read.asked.held <= timeout_ms:
            return None
        return Problem(
            "expired", f"the request was {age_ms:.0f} ms old at its turn; timeout_ms is {timeout_ms:g}"
        )

    def _send(self, answered: Iterable[_Answered]) -> None:
        by_topic = defaultdict(list)
        for each in answered:
            reply_to = each.request.reply_to
            by_topic[reply_to if isinstance(reply_to, str) else self._topics.replies].append(each)
        for topic, some in by_topic.items():
            self._worker.metrics.count_outcomes([each.reply for each in some])
            records: list[Record] = [(_key_of(each.request), encode_reply(each.reply)) for each in some]
            counts, sent_at = Counter(each.asked for each in some), [each.since for each in some]
            self._worker.courier.send(topic, records, partial(self._note_delivery, counts, sent_at))

    async def _send_dead_letters(self, letters: list[Record], asked: Asked) -> None:
        worker = self._worker
        worker.courier.send(
            self._topics.dead_letters, letters, partial(self._note_delivery, {asked: len(letters)}, [])
        )
        worker.metrics.count_dead_letters(self._topics.requests, len(letters))
        # Replies do not depend on Redis, and must not wait for it for the sake of a count.
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(count_dead_letters(worker.redis, len(letters)), 0.1)

    def _note_delivery(self, counts: dict[Asked, int], sent_at: list[float]) -> None:
        now = time.monotonic()
        self._worker.metrics.latencies.add([now - since for since in sent_at])
        for asked, count in counts.items():
            self.in_hand.note_delivery(asked, count)
        self._line.wake()

    def _abandon(self) -> None:
        self._line.clear()
        self.in_hand.abandon()


def _key_of(request: Request | Envelope) -> bytes:
    user_id = str(request.user_id)[:256] if type(request.user_id) in (str, int) else ""
    return (user_id or str(request.request_id)).encode()


def _envelope(value: bytes | None, fault: InvalidMessage) -> Envelope:
    try:
        return _envelopes.decode(value or b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise fault from None
