"""Keeping Kafka's list of Redis's holdings whole, and logging what Redis has lost."""

import asyncio
import logging
from functools import partial
from typing import NoReturn

from stream_app.agents.replica import Replica
from stream_app.broker.cluster import Cluster
from stream_app.broker.holdings import list_holdings, listed_holdings
from stream_app.errors import StreamAppError, Unavailable
from stream_app.operations.missing import missing
from stream_app.recovery.outages import Outages
from stream_app.store.connection import Connection
from stream_app.store.overview import read_holdings

log = logging.getLogger(__name__)

_INTERVAL = 1.0


async def watch_holdings(redis: Connection, cluster: Cluster, replica: Replica, outages: Outages) -> NoReturn:
    """Kafka is asked only after a load, and when the holdings change."""
    compared = None
    reported: dict[str, str] = {}
    while True:
        held = await outages.retry(partial(read_holdings, redis))
        if (state := (replica.loads, held)) != compared:
            try:
                listed = await listed_holdings(cluster)
                for description in missing(missing(listed, held), reported).values():
                    log.error(
                        "Missing from Redis: %s. Restore an export, or run `stream-app dismiss`.", description
                    )
                reported = missing(listed, held)
                if unlisted := missing(held, listed):
                    await list_holdings(cluster, unlisted)
                compared = state
            except Unavailable:
                pass  # The worker's other tasks report the outage.
            except StreamAppError as error:
                log.warning("Data that is missing from Redis cannot be told: %s", error)
                compared = state
        await asyncio.sleep(_INTERVAL)
