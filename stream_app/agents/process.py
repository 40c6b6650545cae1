"""A worker's process: start, signals and exit code."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from typing import Any, NoReturn

import faust
import uvloop
from aiokafka.errors import KafkaError
from yarl import URL

from stream_app.agents.logs import set_up_logging
from stream_app.agents.runtime import App
from stream_app.agents.warm_up import warm_up
from stream_app.errors import StreamAppError

log = logging.getLogger(__name__)

# A tidy stop needs Kafka. Nothing is lost without one, so it may take only this many seconds.
_STOP_DEADLINE = 6
_FAUSTS_PORT = 6066
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run_app(app: App) -> int:
    """Work until SIGTERM or SIGINT. Outages are waited out; any other error ends the app with code 1."""
    set_up_logging(app.settings)
    # The first warm-up compiles for a while, and nothing is open yet that would need closing.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    for role in app.roles:
        warm_up(app.settings, role)
    # Batches make many short-lived objects, and a full collection would hold up replies.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    return uvloop.run(_run_until_stopped(app))


class FaustCommand(faust.Worker):
    """`faust worker`, run as our own command is.

    Faust's way can hang at SIGTERM while Kafka is down, logs logins, and opens a debugger at SIGUSR2.
    """

    app: App

    def __init__(self, app: App, *services: Any, **options: Any) -> None:
        super().__init__(app, *services, **options)
        try:
            if app.conf.web_port != _FAUSTS_PORT:
                app.settings = app.settings.changed(http_port=app.conf.web_port)
            # Only the banner reads these.
            app.conf.broker = [URL(f"kafka://{address.strip()}") for address in app.settings.kafka.split(",")]
            app.conf.web_enabled = False
        except StreamAppError as error:
            sys.exit(f"error: {error}")

    def execute_from_commandline(self) -> NoReturn:
        try:
            sys.exit(run_app(self.app))
        except StreamAppError as error:
            sys.exit(f"error: {error}")


async def _run_until_stopped(app: App) -> int:
    app.loop = loop = asyncio.get_running_loop()
    loop.set_exception_handler(_report_stray_error)
    signalled = asyncio.Event()
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, signalled.set)
    await app.start()
    await app.wait(signalled.wait())

    failure = app.crash_reason
    deadline = threading.Timer(_STOP_DEADLINE, os._exit, [int(bool(failure))])
    deadline.daemon = True
    deadline.start()
    if failure:
        _log_failure(failure)
    await app.stop()
    return int(bool(failure))


def _report_stray_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # In an outage, aiokafka's requests go on failing after we have stopped waiting for them.
    if not isinstance(context.get("exception"), KafkaError):
        loop.default_exception_handler(context)


def _log_failure(error: BaseException) -> None:
    log.error("%s", error, exc_info=None if isinstance(error, StreamAppError) else error)
