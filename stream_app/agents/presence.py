"""Telling Redis, and so `status`, that a worker is alive."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from stream_app.contract.dating import now
from stream_app.recovery.outages import Outages
from stream_app.settings import Settings
from stream_app.store.agreement import claim_rows, list_settings, row_settings
from stream_app.store.connection import Connection
from stream_app.store.overview import Report, check_in, check_out

_SHORTEST_GAP, _LONGEST_GAP = 0.1, 1.0


class Presence:
    """`position` gives what `status --wait` waits on, or 0 if there is nothing to wait for."""

    def __init__(
        self, role: str, settings: Settings, redis: Connection, outages: Outages, position: Callable[[], int]
    ) -> None:
        self._settings, self._redis, self._outages, self._position = settings, redis, outages, position
        self._name = f"{role}:{secrets.token_hex(6)}"
        place = f"on {socket.gethostname()} with pid {os.getpid()}"
        self._report = Report(role, place, now(), row_settings(settings), list_settings(settings))
        # How many requests wait, and for how many seconds the first has.
        self.backlog: Callable[[], tuple[int, float]] = lambda: (0, 0)

    async def keep_checking_in(self) -> NoReturn:
        while True:
            position, checked_in_at = self._position(), time.monotonic()
            await self._outages.retry(self._check_in)
            await asyncio.sleep(_SHORTEST_GAP)
            while position == self._position() and time.monotonic() - checked_in_at < _LONGEST_GAP:
                await asyncio.sleep(_SHORTEST_GAP)

    async def check_out(self) -> None:
        with suppress(Exception):  # A worker that cannot say goodbye is forgotten after a few seconds.
            await asyncio.wait_for(check_out(self._redis, self._name), 1)

    async def _check_in(self) -> None:
        self._report.position = self._position()
        self._report.waiting_requests, self._report.request_wait = self.backlog()
        await check_in(self._redis, self._name, self._report, self._settings.log_retention)
        if self._report.role == "learn":
            await claim_rows(self._redis, self._settings)
