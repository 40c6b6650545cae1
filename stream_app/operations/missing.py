"""Data that Redis has lost and Kafka cannot give again: what Kafka lists as held, and Redis does not."""

import logging
from collections.abc import Mapping

from stream_app.broker.cluster import Cluster
from stream_app.broker.holdings import list_holdings, listed_holdings
from stream_app.errors import StreamAppError
from stream_app.settings import Settings
from stream_app.store.connection import Connection
from stream_app.store.overview import read_overview, reset_lost_records

log = logging.getLogger(__name__)


def missing(listed: Mapping[str, str], held: Mapping[str, str]) -> dict[str, str]:
    return {name: description for name, description in listed.items() if name not in held}


async def compare_holdings(cluster: Cluster, held: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """What is missing, and a warning if a loss could not be told."""
    try:
        return list(missing(await listed_holdings(cluster), held).values()), []
    except StreamAppError as error:
        return [], [f"Data that is missing from Redis cannot be told: {error}"]


async def list_if_possible(settings: Settings, holdings: Mapping[str, str]) -> None:
    """A restore must not depend on Kafka. Without it, the workers list the holdings once they run."""
    try:
        async with Cluster(settings) as cluster:
            await cluster.refresh()
            await list_holdings(cluster, holdings)
    except StreamAppError as error:
        log.debug("The holdings were not listed in Kafka: %s", error)


async def dismiss(settings: Settings) -> tuple[list[str], int]:
    """Stop reporting what is missing, and the lost records. Returns both."""
    async with Connection(settings) as redis, Cluster(settings) as cluster:
        overview = await read_overview(redis)
        if gone := missing(await listed_holdings(cluster), overview.holdings):
            await list_holdings(cluster, dict.fromkeys(gone))
        await reset_lost_records(redis)
    return list(gone.values()), overview.lost_records
