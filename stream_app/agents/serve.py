"""The serve worker: requests in, lists out, with no call to Redis on the way."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, cast

import msgspec

from stream_app.agents.answering import Answerer, slices
from stream_app.agents.freshness import Freshness, Promise
from stream_app.agents.list_counts import ListCounts
from stream_app.agents.replies import Courier, Envelope, encode_reply
from stream_app.agents.weight_keeper import WeightKeeper
from stream_app.agents.worker import Job, Worker
from stream_app.broker.dead_letters import dead_letter, latest_dead_letters
from stream_app.broker.feed import Batch, Feed
from stream_app.broker.fetcher import Fetched
from stream_app.broker.in_order import Written, publish_in_order
from stream_app.broker.outbox import Outbox
from stream_app.broker.publisher import Record, key_of
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.kinds import strengths_of
from stream_app.contract.messages import DeadLetter, ErrorReply, Problem, Reply, Request, id_text
from stream_app.contract.scale import Scale
from stream_app.errors import InvalidMessage, Unavailable
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.rankers import Rankers
from stream_app.model.model import Model
from stream_app.plugins import Algorithm
from stream_app.ranking.ranker import Ranker
from stream_app.recovery.bookmark import Partition
from stream_app.settings import Settings
from stream_app.store.overview import count_dead_letters

_MOST_RECORDS = 1_000
# Requests that may wait for freshness or delivery at once. Each keeps its own deadline.
_MOST_AHEAD = 10_000

_requests = msgspec.json.Decoder(Request)
_envelopes = msgspec.json.Decoder(Envelope)


class Asked(NamedTuple):
    batch: Batch
    promise: Promise
    read_at: float
    # The same moment in milliseconds, by the brokers' clock.
    broker_time: float


class ServeWorker(Worker):
    role = "serve"
    default_port = 6066

    def __init__(self, settings: Settings, feeders: Sequence[Job]) -> None:
        super().__init__(settings, feeders)
        self.feed = Feed(settings, self.cluster, "serve", [self.topics.requests])
        self.freshness = Freshness(self.cluster, self.replica, settings.freshness_wait)
        self._courier = Courier(self.publisher, self.cluster, self.outages)
        self._outbox = Outbox(self.publisher)
        self.experiment = Experiment(settings)
        self._list_counts = ListCounts(self.experiment, self.redis)
        # The first on the stack, so that it runs after the last reply.
        self.async_exit_stack.push_async_callback(self._list_counts.flush_last)
        duty = Partition(self.topics.requests, 0)
        self._weight_keeper = WeightKeeper(
            settings.learning, self.redis, lambda: duty in self.feed.partitions
        )
        self.loaded = False

    def jobs(self) -> list[Job]:
        return [
            self.freshness.run,
            self._courier.run,
            self.replica.follow_rows,
            self._list_counts.run,
            self._weight_keeper.run,
        ]

    def own_topics(self) -> list[str]:
        return [self.topics.requests, self.topics.replies]

    def on_load(self) -> None:
        rankers = Rankers(self.experiment, self.replica.current.settings, partial(Ranker, self.model))
        self._answerer = Answerer(rankers, self.experiment)
        self._weight_keeper.take_up(rankers.control.context)
        self.replica.parts_of = self._weight_keeper.parts_of
        self.loaded = True

    def followed_position(self) -> int:
        return self.replica.current.settled_at if self.loaded else 0

    async def next_requests(self) -> Asked:
        await self.feed.unfinished_at_most(_MOST_AHEAD)
        batch = await self.outages.retry(partial(self.feed.next_batch, _MOST_RECORDS))
        # Until a reply has been acknowledged, the requests themselves are all that shows the brokers' clock.
        sent = [record.timestamp for record in batch.records if record.dated_by_broker]
        now = max(self.publisher.clock.milliseconds(), max(sent, default=0))
        age = (now - min(sent, default=now)) / 1000
        return Asked(batch, self.freshness.promise(age), time.monotonic(), now)

    async def answer(self, asked: Asked, fresh: bool) -> None:
        batch, _, read_at, broker_time = asked
        # A reload in the middle of the batch could bring an older model, of which `fresh` is not true.
        answerer = self._answerer
        requests, refused, letters = self._read(batch.records, broker_time)
        for request, problem in refused:
            self._queue(request, ErrorReply(request.request_id, problem))
        errors = len(refused)
        for some in slices(requests):
            if some.start:
                self._courier.dispatch()
                await asyncio.sleep(0)
            for request, reply in zip(requests[some], answerer.answer(requests[some], fresh), strict=True):
                self._queue(request, reply)
                errors += isinstance(reply, ErrorReply)
        if letters:
            self._courier.queued[self.topics.dead_letters] += letters
        self._courier.dispatch(partial(self.feed.finish, batch))
        self._count_replies(time.monotonic() - read_at, len(requests) + len(refused), errors, fresh)
        if letters:
            await self._count_dead_letters(len(letters))

    def _read(
        self, records: list[Fetched], broker_time: float
    ) -> tuple[list[Request], list[tuple[Request | Envelope, Problem]], list[Record]]:
        """The requests to rank, those to refuse, and dead letters for those without a `request_id`."""
        requests, refused, letters = [], [], []
        for record in records:
            try:
                request, problem = _request_in(record, broker_time, self.experiment)
                id_text(request.request_id, "request_id")
            except InvalidMessage as error:
                letters.append(dead_letter(record, error))
                continue
            if isinstance(request.reply_to, str) and not self.topics.may_reply_to(request.reply_to):
                rule = f"reply_to must be a topic whose name starts with {self.topics.replies}."
                request.reply_to, problem = None, Problem("bad_reply_to", rule)
            if problem:
                refused.append((request, problem))
            else:
                requests.append(cast(Request, request))
        return requests, refused, letters

    def _queue(self, request: Request | Envelope, reply: Reply | ErrorReply) -> None:
        user_id = str(request.user_id)[:256] if type(request.user_id) in (str, int) else ""
        topic = request.reply_to if isinstance(request.reply_to, str) else self.topics.replies
        self._courier.queued[topic].append(
            ((user_id or str(request.request_id)).encode(), encode_reply(reply))
        )

    def _count_replies(self, seconds: float, replies: int, errors: int, fresh: bool) -> None:
        lists = replies - errors
        self.metrics.count_replies([seconds] * replies, lists * fresh, lists * (not fresh), errors)

    async def _count_dead_letters(self, count: int) -> None:
        self.metrics.count_dead_letters(self.topics.requests, count)
        # Replies do not depend on Redis, and must not wait for it for the sake of a count.
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(count_dead_letters(self.redis, count), 0.1)

    # The rest is for the HTTP routes.

    @property
    def model(self) -> Model:
        return self.replica.current.model

    @property
    def algorithms(self) -> Mapping[str, Algorithm]:
        return self._answerer.rankers.control.algorithms

    @property
    def scale(self) -> Scale:
        return self.replica.current.settings.scale

    def checker(self) -> ChangeBuilder:
        return ChangeBuilder(self.scale, strengths_of(self.model.state.settings.kinds | self.settings.kinds))

    async def recommend(self, request: Request) -> Reply | ErrorReply:
        started = time.monotonic()
        fresh = await self.freshness.keep(self.freshness.promise())
        reply = await self._answerer.answer_with_others(request, fresh)
        self._count_replies(time.monotonic() - started, 1, isinstance(reply, ErrorReply), fresh)
        return reply

    async def publish(self, topic: str, events: Sequence[Written]) -> None:
        topic = f"{self.settings.namespace}.{topic}"
        if len(events) == 1:
            await self._outbox.send(topic, (key_of(events[0][0]), events[0][1]))
        else:
            await publish_in_order(self.publisher, topic, events)

    async def latest_dead_letters(self, limit: int) -> list[DeadLetter]:
        return await latest_dead_letters(self.cluster, limit)

    async def events_seen(self) -> int:
        return sum((await self.cluster.end_offsets(self.topics.inputs)).values())


def _request_in(
    record: Fetched, broker_time: float, experiment: Experiment
) -> tuple[Request | Envelope, Problem | None]:
    try:
        request = experiment.read_request(record.value, _requests)
    except InvalidMessage as error:
        return _envelope(record.value, error), Problem("invalid_request", str(error))
    # A sender's clock says nothing about how long its request has waited.
    age_ms = broker_time - record.timestamp if record.dated_by_broker else 0
    if request.timeout_ms is not None and age_ms > request.timeout_ms:
        message = f"the request was {age_ms:.0f} ms old when read; timeout_ms is {request.timeout_ms:g}"
        return request, Problem("expired", message)
    return request, None


def _envelope(value: bytes | None, fault: InvalidMessage) -> Envelope:
    try:
        return _envelopes.decode(value or b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise fault from None
