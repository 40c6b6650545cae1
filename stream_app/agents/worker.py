"""What learn and serve workers share: connections, the order of start-up, upkeep and health."""

import asyncio
import logging
import time
from abc import abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, NoReturn

from mode import Service

from stream_app.agents.holdings import watch_holdings
from stream_app.agents.presence import Presence
from stream_app.agents.renewal import renew_when_mostly_dead
from stream_app.agents.replica import Replica
from stream_app.broker.cluster import Cluster
from stream_app.broker.failures import TopicMissing
from stream_app.broker.feed import Feed
from stream_app.broker.publisher import Publisher
from stream_app.broker.topic_checks import TopicKeeper
from stream_app.errors import Unavailable
from stream_app.experiments.results import Results
from stream_app.operations.status import Monitor, Status
from stream_app.recovery.outages import Outages
from stream_app.settings import Settings
from stream_app.store.connection import Connection
from stream_app.store.experiments import read_results
from stream_app.web.metrics import Metrics
from stream_app.web.server import serve_http

Role = Literal["learn", "serve"]
Job = Callable[[], Coroutine[Any, Any, NoReturn]]

# Otherwise a service would log its every step under our name, and so at our level.
LIFECYCLE_LOG = logging.getLogger("faust")

_UPKEEP_INTERVAL = 1.0
# An operator who deletes a topic gets this many seconds to make it again in their own way.
_TOPIC_GRACE = 10.0
_TOPIC_CHECK_INTERVAL = 5.0


class Worker(Service):
    """A service of the Faust app. `feeders` fill its agents' channels."""

    logger = LIFECYCLE_LOG
    role: ClassVar[Role]
    default_port: ClassVar[int]
    feed: Feed

    def __init__(self, settings: Settings, feeders: Sequence[Job]) -> None:
        super().__init__()
        self.settings = settings
        self.metrics = Metrics()
        self.outages = Outages()
        self.redis = Connection(settings)
        self.cluster = Cluster(settings)
        self.publisher = Publisher(settings)
        self.topics = self.cluster.topics
        self.replica = Replica(settings, self.redis, self.outages, keeps_rows=self.role == "serve")
        self._presence = Presence(self.role, settings, self.redis, self.outages, self.followed_position)
        self._monitor = Monitor(settings, self.redis, self.cluster)
        self._feeders = feeders
        self._ready = False

    def jobs(self) -> list[Job]:
        """What the role needs beside its agents, once the model is loaded."""
        return []

    @abstractmethod
    def on_load(self) -> None:
        """Take up a newly loaded model."""

    def own_topics(self) -> list[str]:
        """The topics whose settings this role looks after."""
        return [*self.feed.topics, self.topics.dead_letters]

    def problem(self) -> str | None:
        if self.crashed:
            return "The worker has failed."
        if outage := self.outages.problem():
            return outage
        if quota := self.publisher.quota_problem() or self.cluster.client.quota_problem():
            return quota
        if self.replica.loading:
            return "The worker is loading."
        return self.feed.problem() if self._ready else "The worker is joining its consumer group."

    async def status(self) -> Status:
        if not self.cluster.layouts:
            raise Unavailable("The worker has not reached Kafka yet.", "Kafka")
        return await self._monitor.status()

    async def experiment_results(self, experiment_id: str | None) -> Results:
        return await read_results(self.redis, experiment_id)

    @Service.task
    async def _start_up(self) -> None:
        """As a task, so that the app can be stopped while this waits for Kafka or Redis."""
        retry, enter = self.outages.retry, self.add_async_context
        url = await enter(serve_http(self.settings, self, self.default_port))
        await enter(self.redis)
        self.async_exit_stack.push_async_callback(self._presence.check_out)
        await retry(lambda: enter(self.cluster))
        await retry(lambda: self.cluster.refresh(create=True))
        keeper = TopicKeeper(self.cluster, self.own_topics())
        await retry(keeper.check)
        await retry(lambda: enter(self.publisher))
        self._begin(self._presence.keep_checking_in, self._watch_topics, partial(self._keep_topics, keeper))
        await self.replica.load()
        self.on_load()
        self._begin(partial(watch_holdings, self.redis, self.cluster, self.replica, self.outages))
        await retry(lambda: enter(self.feed))
        self._begin(partial(self.replica.follow, self.on_load), self._commit, *self.jobs(), *self._feeders)
        self._begin(partial(renew_when_mostly_dead, self.replica, self.redis, self.on_load))
        await self.feed.reading.wait()
        self._ready = True
        print(f"ready {self.role} {url}", flush=True)

    def _begin(self, *jobs: Job) -> None:
        for job in jobs:
            self.add_future(self._for_ever(job))

    async def _for_ever(self, job: Job) -> None:
        """A service lets a cancelled task end in silence, and cancels each only once when it stops."""
        task = asyncio.create_task(job())
        try:
            await asyncio.wait([task])
        finally:
            # Python 3.11's wait_for can swallow a cancellation.
            while task.cancel():
                await asyncio.wait([task], timeout=0.5)
        if task.cancelled():
            raise RuntimeError(f"{job} was cancelled")
        task.result()

    def followed_position(self) -> int:
        """What `status --wait` waits on; 0 if there is nothing to wait for."""
        return 0

    async def _watch_topics(self) -> NoReturn:
        """Notices a Kafka that is down, and topics that are grown or deleted."""
        whole_at = time.monotonic()

        async def refresh() -> None:
            try:
                await self.cluster.refresh(create=time.monotonic() - whole_at > _TOPIC_GRACE)
            except Unavailable as cause:
                if not isinstance(cause, TopicMissing):
                    # Kafka may come back with other records where its newest were, which only a seek sees.
                    self.feed.seek_again()
                raise

        while True:
            await asyncio.sleep(_UPKEEP_INTERVAL)
            await self.outages.retry(refresh)
            whole_at = time.monotonic()

    async def _keep_topics(self, keeper: TopicKeeper) -> NoReturn:
        while True:
            await asyncio.sleep(_TOPIC_CHECK_INTERVAL)
            await self.outages.retry(keeper.check)

    async def _commit(self) -> NoReturn:
        while True:
            await asyncio.sleep(_UPKEEP_INTERVAL)
            await self.feed.commit()
