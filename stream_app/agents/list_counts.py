"""Bringing a serve worker's counts of lists to Redis, away from the requests' path."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from secrets import token_hex
from typing import NoReturn

from stream_app.errors import StreamAppError
from stream_app.experiments.counts import Counts
from stream_app.experiments.experiment import Experiment
from stream_app.store.connection import Connection
from stream_app.store.experiments import count_lists

log = logging.getLogger(__name__)

_INTERVAL = 1.0
_LAST_FLUSH_SECONDS = 2.0


class ListCounts:
    def __init__(self, experiment: Experiment, redis: Connection) -> None:
        self._experiment, self._redis = experiment, redis
        # A flush that failed may yet have reached Redis, so it is sent again as it was, with the same token.
        self._unconfirmed: tuple[Counts, str] | None = None

    async def run(self) -> NoReturn:
        while True:
            # Other jobs report a Redis that is down. The counts wait for it.
            with suppress(StreamAppError):
                await self._flush()
            await asyncio.sleep(_INTERVAL)

    async def flush_last(self) -> None:
        try:
            async with self._redis, asyncio.timeout(_LAST_FLUSH_SECONDS):
                while self._unconfirmed or self._experiment.lists:
                    await self._flush()
        except (StreamAppError, TimeoutError):
            log.warning("Redis did not take the experiment's last counts of lists.")

    async def _flush(self) -> None:
        if plan := self._experiment.plan:
            if not self._unconfirmed:
                self._unconfirmed, self._experiment.lists = (self._experiment.lists, token_hex(8)), Counter()
            await count_lists(self._redis, plan, *self._unconfirmed)
            self._unconfirmed = None
