"""Storing and reading the blend's learned weights."""

import msgspec
from msgspec.structs import replace

from stream_app.contract.weights import Weights
from stream_app.store.connection import Connection


async def read_weights(redis: Connection) -> Weights:
    stored = await redis.call("HGET", redis.keys.weights, "json")
    return msgspec.json.decode(stored, type=Weights) if stored else Weights()


async def store_weights(redis: Connection, weights: Weights, after: int) -> bool:
    """False, and nothing is stored, unless the version that is held is `after`."""
    arguments = after, weights.version, msgspec.json.encode(weights)
    return bool(await redis.run("put_weights", [redis.keys.weights], *arguments))


async def offer_weights(redis: Connection, weights: Weights) -> None:
    """Weights from elsewhere take the place of those that have been learned from fewer examples."""
    while weights.examples > (held := await read_weights(redis)).examples:
        await store_weights(
            redis, replace(weights, version=max(weights.version, held.version + 1)), held.version
        )
