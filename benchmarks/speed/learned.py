"""Putting learned weights to use, whether or not generated ratings would earn them their place."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from benchmarks.speed.figures import verify
from benchmarks.speed.system import System
from stream_app import Recommender
from stream_app.contract.weights import Weights
from stream_app.learning.learner import Learner
from stream_app.store.connection import Connection
from stream_app.store.weights import read_weights, store_weights


@contextmanager
def learned_weights_in(system: System) -> Iterator[None]:
    """They are those that learning starts from. A list takes as long with them as with any others."""
    _store(system, replace(Learner(Recommender().ranker.context).weights(0), in_use=["never"]))
    yield
    verify(system.status().weights.in_use == ["never"], "the learned weights did not stay in use")
    _store(system, Weights())


def _store(system: System, weights: Weights) -> None:
    async def store() -> None:
        async with Connection(system.settings) as redis:
            held = (await read_weights(redis)).version
            is_stored = await store_weights(redis, replace(weights, version=held + 1), held)
            verify(is_stored, "a worker stored weights meanwhile")

    asyncio.run(store())
    system.settle()
