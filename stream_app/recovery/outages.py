"""Waiting out an outage, and remembering it for the health check."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stream_app.errors import Unavailable

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0


class Outages:
    """The outages that a worker's tasks are waiting on. Each cause is logged once, and so is the end."""

    def __init__(self) -> None:
        self._causes: dict[object, Unavailable] = {}
        self._logged: dict[str, set[str]] = defaultdict(set)

    def problem(self) -> str | None:
        return next(map(str, self._causes.values()), None)

    def affects(self, service: str) -> bool:
        return any(cause.service == service for cause in self._causes.values())

    async def retry(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeat `attempt`, with growing pauses, for as long as it raises `Unavailable`."""
        waiter, pause = object(), _FIRST_PAUSE
        try:
            while True:
                try:
                    result = await attempt()
                    break
                except Unavailable as cause:
                    if not self.affects(cause.service):
                        self._logged[cause.service].clear()
                    # A server that was down may come back and refuse the login.
                    if str(cause) not in self._logged[cause.service]:
                        self._logged[cause.service].add(str(cause))
                        log.warning("%s Waiting.", cause)
                    self._causes[waiter] = cause
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        finally:
            ended = self._causes.pop(waiter, None)
        if ended and not self.affects(ended.service):
            log.info("%s is back.", ended.service)
        return result
