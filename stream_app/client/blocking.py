"""The client for code without asyncio."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING, Any, Self, TypeVar

from stream_app.client.asynchronous import CLOSED, Client
from stream_app.contract.messages import Event, Reply
from stream_app.contract.verbs import Verbs
from stream_app.errors import Unavailable
from stream_app.settings import Settings

if TYPE_CHECKING:
    from stream_app.experiments.results import Results

Result = TypeVar("Result")


class BlockingClient(Verbs[None, Reply]):
    """`Client` on a thread of its own, with the same arguments. Any number of threads may share one.

    It connects on first use in each process, so a web application can make it before its server forks.
    """

    def __init__(self, settings: Settings | None = None, **options: Any) -> None:
        self.settings = Client(settings, **options).settings
        self._options = options
        self._lock = threading.Lock()
        self._by_process: dict[int, tuple[Client, asyncio.AbstractEventLoop, threading.Thread]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls that still wait raise `Unavailable`. A later call connects again."""
        with self._lock:
            running = self._by_process.pop(os.getpid(), None)
        if running:
            client, loop, thread = running
            asyncio.run_coroutine_threadsafe(_close(client), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    def _send(self, event: Event) -> None:
        self._run(lambda client: client._send(event))

    def recommend(self, user_id: str | int | None = None, **fields: Any) -> Reply:
        return self._run(lambda client: client.recommend(user_id, **fields))

    def experiment(self, experiment_id: str | None = None) -> "Results":
        return self._run(lambda client: client.experiment(experiment_id))

    def _run(self, call: Callable[[Client], Coroutine[Any, Any, Result]]) -> Result:
        with self._lock:
            if os.getpid() not in self._by_process:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="stream-app client", daemon=True)
                thread.start()
                self._by_process[os.getpid()] = Client(self.settings, **self._options), loop, thread
            client, loop, _ = self._by_process[os.getpid()]
            # Under the lock, so that no call reaches a loop after `close` has.
            outcome = asyncio.run_coroutine_threadsafe(call(client), loop)
        try:
            return outcome.result()
        except CancelledError:
            raise Unavailable(CLOSED) from None


async def _close(client: Client) -> None:
    """Ends every task, since a thread that waited for one would never wake once the loop has stopped."""
    await client.close()
    while tasks := [
        task for task in asyncio.all_tasks() if task is not asyncio.current_task() and task.cancel()
    ]:
        await asyncio.wait(tasks, timeout=0.5)
