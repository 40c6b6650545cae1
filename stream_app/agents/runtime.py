"""A Faust app whose agents read whole batches from our workers, and that a failure ends.

Faust's own consumer makes several tasks for each message, acknowledges one whose agent has failed, and can
resume only from Kafka's offsets. So it is not started, and nor are Faust's producer, tables and web server.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, cast

import faust
from mode import CrashingSupervisor, ServiceT

from stream_app.agents.learn import LearnWorker
from stream_app.agents.serve import ServeWorker
from stream_app.agents.worker import LIFECYCLE_LOG, Role, Worker
from stream_app.settings import Settings


class _Channel(faust.Channel):
    describe: Callable[[], str]

    def get_topic_name(self) -> str:
        """`faust agents` lists the agents whose channel has one."""
        return self.describe()


class _Source(NamedTuple):
    role: Role
    read: Callable[[], Awaitable[Any]]
    channel: _Channel


class App(faust.App):
    """Set `settings` and `roles` before it starts. Otherwise it loads the settings, and takes both roles."""

    logger = LIFECYCLE_LOG
    roles: Collection[Role] = ("learn", "serve")

    def __init__(self) -> None:
        super().__init__(
            "stream-app",
            origin="stream_app.app",
            # Under this prefix, variables such as BROKER_URL that are meant for other programs stay out.
            env_prefix="STREAM_APP_FAUST_",
            # Faust would restart a failed agent at the next batch, and so skip the one in hand.
            agent_supervisor=CrashingSupervisor,
            Worker="stream_app.agents.process:FaustCommand",
        )
        self._sources: list[_Source] = []
        self.workers: dict[Role, Worker] = {}

    @cached_property
    def settings(self) -> Settings:
        return Settings.load()

    @property
    def learner(self) -> LearnWorker:
        return cast(LearnWorker, self.workers["learn"])

    @property
    def server(self) -> ServeWorker:
        return cast(ServeWorker, self.workers["serve"])

    def source(
        self, role: Role, read: Callable[[], Awaitable[Any]], topics: Collection[str] = ()
    ) -> _Channel:
        """A channel that a worker of this role keeps filled from `read`, once it has loaded."""
        channel = _Channel(self)
        channel.describe = lambda: (
            ", ".join(f"{self.settings.namespace}.{name}" for name in topics) or "(Redis)"
        )
        self._sources.append(_Source(role, read, channel))
        return channel

    def on_init_dependencies(self) -> Iterable[ServiceT]:
        """They stop in the reverse order."""
        for role in self.roles:
            settings = self.settings
            if role == "learn" and "serve" in self.roles and settings.http_port:
                settings = settings.changed(http_port=0)  # The port that was named is for lists.
            feeders = [partial(_feed, source) for source in self._sources if source.role == role]
            self.workers[role] = (LearnWorker if role == "learn" else ServeWorker)(settings, feeders)
        return [*self.workers.values(), self.agents]

    async def on_first_start(self) -> None:
        """Faust would make a folder for tables here."""

    async def on_start(self) -> None:
        self.finalize()
        self.flow_control.resume()

    async def on_started(self) -> None:
        """There are no tables whose recovery these would wait for."""
        await self.on_started_init_extra_tasks()
        await self.on_started_init_extra_services()

    async def on_stop(self) -> None:
        if not self.crashed:
            await asyncio.gather(*(worker.feed.wind_down() for worker in self.workers.values()))
        # Faust would cancel them first, which they would take for a crash.
        for agent in self.agents.values():
            await agent.stop()
        await super().on_stop()


async def _feed(source: _Source) -> NoReturn:
    while True:
        await source.channel.put(await source.read())
