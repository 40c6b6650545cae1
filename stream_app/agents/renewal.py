"""Giving back the room of items that nothing refers to any longer, by loading the model afresh."""

import asyncio
import logging
from collections.abc import Callable
from typing import NoReturn

from stream_app.agents.allocator import return_free_pages
from stream_app.agents.replica import Replica
from stream_app.errors import Unavailable
from stream_app.model.similarity import MEASURES
from stream_app.model.upkeep import is_mostly_dead, pause_between
from stream_app.store.connection import Connection
from stream_app.store.overview import read_overview

log = logging.getLogger(__name__)

# Seconds after which no task is still at work on the old copy.
_LETTING_GO = 2.0


async def renew_when_mostly_dead(
    replica: Replica, redis: Connection, on_reload: Callable[[], None]
) -> NoReturn:
    while True:
        await asyncio.sleep(wait := pause_between(replica.current.settings))
        while await _is_due(replica):
            await asyncio.sleep(wait)
            if not await _has_let_go(redis):
                continue
            log.info("Most items in memory are gone. Loading afresh, beside the copy in use.")
            await replica.renew(on_reload)
            await asyncio.sleep(_LETTING_GO)
            await asyncio.to_thread(return_free_pages)
            wait *= 2  # In case they have come back all the same.


async def _is_due(replica: Replica) -> bool:
    async with (snapshot := replica.current).in_use:
        return is_mostly_dead(snapshot.model.state)


async def _has_let_go(redis: Connection) -> bool:
    """False while an erasure's remains, or rows that are yet to be dropped, would bring the items back."""
    try:
        overview = await read_overview(redis)
    except Unavailable:
        return False  # Other jobs report it.
    reports = overview.progress.values()
    return not overview.is_erasing and all(each.stale_rows <= len(MEASURES) * each.items for each in reports)
