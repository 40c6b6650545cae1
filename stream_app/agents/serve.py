"""The serve worker: requests in, lists out, with no call to Redis on the way."""

from collections.abc import Mapping, Sequence
from functools import partial

from stream_app.agents.allocator import keep_pages_between_batches
from stream_app.agents.answering import Answerer
from stream_app.agents.callers import Callers
from stream_app.agents.courier import Courier
from stream_app.agents.freshness import Freshness
from stream_app.agents.list_counts import ListCounts
from stream_app.agents.requests import Requests
from stream_app.agents.waiting import Waiting
from stream_app.agents.weight_keeper import WeightKeeper
from stream_app.agents.worker import Job, Worker
from stream_app.broker.dead_letters import latest_dead_letters
from stream_app.broker.feed import Feed
from stream_app.broker.in_order import Written, publish_in_order
from stream_app.broker.outbox import Outbox
from stream_app.broker.publisher import key_of
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.kinds import strengths_of
from stream_app.contract.messages import DeadLetter, ErrorReply, Reply, Request
from stream_app.contract.scale import Scale
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.rankers import Rankers
from stream_app.model.model import Model
from stream_app.plugins import Algorithm
from stream_app.ranking.ranker import Ranker
from stream_app.recovery.bookmark import Partition
from stream_app.settings import Settings


class ServeWorker(Worker):
    role = "serve"
    default_port = 6066

    def __init__(self, settings: Settings, feeders: Sequence[Job]) -> None:
        super().__init__(settings, feeders)
        self.feed = Feed(settings, self.cluster, "serve", [self.topics.requests])
        self.freshness = Freshness(self.cluster, self.replica, settings.freshness_wait)
        self.courier = Courier(self.publisher, self.cluster, self.outages)
        self._outbox = Outbox(self.publisher)
        self.experiment = Experiment(settings)
        self.requests = Requests(self)
        self._presence.backlog = self.requests.in_hand.backlog
        self._callers = Callers(self.freshness, self.answer, self.metrics)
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
            self.courier.run,
            self.requests.run,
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
        if not self.loaded:
            keep_pages_between_batches()
            # HTTP is answered from here on, even if the consumer group cannot be joined.
            self._begin(self.freshness.run, self._callers.run)
        self.loaded = True

    def followed_position(self) -> int:
        return self.replica.current.settled_at if self.loaded else 0

    def problem(self) -> str | None:
        return super().problem() or self.courier.quota_problem()

    def answer(self, waiting: Sequence[Waiting]) -> list[Reply | ErrorReply]:
        kept = {promise: self.freshness.is_kept(promise) for promise in {each.promise for each in waiting}}
        return self._answerer.answer(
            [each.request for each in waiting], [kept[each.promise] for each in waiting]
        )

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
        return await self._callers.ask(request)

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
