"""Keeping callers' connections from using up the files that a process may open."""

import asyncio
import logging
import math
import resource
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import cast

log = logging.getLogger(__name__)

_ENOUGH_FILES = 20_000
_WARNING_GAP = 60.0


def file_limit() -> int:
    """How many files we may count on. The usual 1,024 is raised, as far as the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if _capped(soft) < _capped(hard):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (_capped(hard), hard))
    return _capped(resource.getrlimit(resource.RLIMIT_NOFILE)[0])


def _capped(limit: int) -> int:
    return _ENOUGH_FILES if limit == resource.RLIM_INFINITY else min(limit, _ENOUGH_FILES)


class Connections:
    """Beyond `most`, each new connection takes the place of the one that has been silent for longest."""

    def __init__(self, new_handler: Callable[[], asyncio.Protocol], most: int) -> None:
        self._new_handler, self._most = new_handler, most
        self._by_silence: OrderedDict[asyncio.Transport, None] = OrderedDict()
        self._warned_at = -math.inf

    def accept(self) -> asyncio.Protocol:
        return _Watched(self._new_handler(), self)

    def add(self, transport: asyncio.Transport) -> None:
        self._by_silence[transport] = None
        if len(self._by_silence) <= self._most:
            return
        self._by_silence.popitem(last=False)[0].abort()
        if time.monotonic() - self._warned_at > _WARNING_GAP:
            self._warned_at = time.monotonic()
            log.warning(
                "HTTP has %d connections, the most that it keeps, so the idlest are being closed. "
                "Have callers close theirs, or raise the limit on open files.",
                self._most,
            )

    def heard(self, transport: asyncio.Transport) -> None:
        self._by_silence.move_to_end(transport)

    def remove(self, transport: asyncio.Transport) -> None:
        self._by_silence.pop(transport, None)


class _Watched(asyncio.Protocol):
    """Passes everything on to aiohttp, which has no hook for a connection that sends no request."""

    def __init__(self, handler: asyncio.Protocol, connections: Connections) -> None:
        self._handler, self._connections = handler, connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self._transport)
        self._handler.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._connections.heard(self._transport)
        self._handler.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.remove(self._transport)
        self._handler.connection_lost(error)

    def eof_received(self) -> bool | None:
        return self._handler.eof_received()

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()
