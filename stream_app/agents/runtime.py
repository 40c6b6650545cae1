"""Runs a Faust agent on whole batches. All use of Faust's internals is here.

Faust's own consumer makes several tasks for each message, reads on a second thread, and resumes from Kafka's
offsets. An agent here reads a channel that `Feed` fills instead, so it costs one step a batch and can resume
from Redis.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import NoReturn, TypeVar

import faust
from faust.app.base import BootStrategy
from mode import ServiceT

Value = TypeVar("Value")


class _AgentsOnly(BootStrategy):
    """No web server, producer, consumer, tables or leader topic."""

    def server(self) -> Iterable[ServiceT]:
        return self.agents()


class _App(faust.App):
    BootStrategy = _AgentsOnly
    # Otherwise Faust would log its every step under our name, and so at our level.
    logger = logging.getLogger("faust")

    def _create_directories(self) -> None:
        """There are no tables to keep."""

    async def _wait_for_table_recovery_completed(self) -> bool:
        return False


async def run_agent(
    name: str,
    agent: Callable[[AsyncIterable[Value]], Awaitable[None]],
    next_value: Callable[[], Awaitable[Value]],
) -> NoReturn:
    """Stream values to the agent until cancelled, and raise what it raises.

    Faust would restart a failed agent at the next value, and so skip the one in hand.
    """
    # Under this prefix, variables such as BROKER_URL that are meant for other programs do not reach Faust.
    app = _App(name, env_prefix="STREAM_APP_FAUST_", loop=asyncio.get_running_loop())
    channel = app.channel()
    failure: asyncio.Future[NoReturn] = asyncio.get_running_loop().create_future()

    @app.agent(channel, name=name)
    async def guarded(stream: faust.StreamT) -> None:
        try:
            await agent(stream)
        except Exception as error:
            failure.set_exception(error)

    async def fill_channel() -> NoReturn:
        while True:
            await channel.put(await next_value())  # type: ignore[arg-type]

    await app.start()
    app.flow_control.resume()
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fill_channel())
            await failure
    finally:
        await app.stop()
