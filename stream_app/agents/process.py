"""A worker's process: start, signals and exit code."""

import asyncio
import gc
import logging
import os
import signal
import threading
from typing import Any, Literal

import uvloop
from aiokafka.errors import KafkaError

from stream_app.agents.learn import LearnWorker
from stream_app.agents.logs import set_up_logging
from stream_app.agents.serve import ServeWorker
from stream_app.agents.worker import Worker
from stream_app.errors import StreamAppError
from stream_app.ranking.warm_up import warm_up
from stream_app.settings import Settings

log = logging.getLogger(__name__)

# A tidy stop needs Kafka. Nothing is lost without one, so it may take only this many seconds.
_STOP_DEADLINE = 6
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run_worker(role: Literal["learn", "serve"], settings: Settings) -> int:
    """Work until SIGTERM or SIGINT. Outages are waited out; any other error ends the worker with code 1."""
    set_up_logging(settings)
    # The first warm-up compiles for a while, and nothing is open yet that would need closing.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    warm_up(settings, role)
    # Batches make many short-lived objects, and a full collection would hold up replies.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    return uvloop.run(_run_until_stopped(LearnWorker if role == "learn" else ServeWorker, settings))


async def _run_until_stopped(worker_type: type[Worker], settings: Settings) -> int:
    stopping = asyncio.Event()
    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    asyncio.get_running_loop().set_exception_handler(_report_stray_error)
    worker = worker_type(settings)
    working = asyncio.create_task(worker.run())
    worker.failure.add_done_callback(lambda _: stopping.set())
    await stopping.wait()

    exit_code = int(worker.failure.done())
    deadline = threading.Timer(_STOP_DEADLINE, os._exit, [exit_code])
    deadline.daemon = True
    deadline.start()
    if worker.failure.done():
        _log_failure(worker.failure.result())
    else:
        await worker.feed.wind_down()
        working.cancel()
    await asyncio.gather(working, return_exceptions=True)
    return exit_code


def _report_stray_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # In an outage, aiokafka's requests go on failing after we have stopped waiting for them.
    if not isinstance(context.get("exception"), KafkaError):
        loop.default_exception_handler(context)


def _log_failure(error: BaseException) -> None:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    log.error("%s", error, exc_info=None if isinstance(error, StreamAppError) else error)
