"""Simulated readers, who keep the demo's bookshop busy."""

import asyncio
import itertools
import math
import time
from contextlib import suppress

import msgspec

from stream_app.broker.publisher import Publisher
from stream_app.client import Client
from stream_app.errors import RequestFailed, Unavailable
from stream_app.local.bookshop import Bookshop
from stream_app.local.stack import Stack

VISITS_PER_SECOND = 25
_VISITS_PER_MISTAKE = 500
# What a careless producer sends, so that the console has dead letters to show.
_MISTAKES = (
    {"user_id": "reader-1", "item_id": "emma", "rating": 11},
    {"user_id": "reader-2", "item_id": "dracula", "stars": 4},
    {"user_id": "reader-3", "item_id": "walden", "rating": 4, "timestamp": "last Tuesday"},
)


async def simulate(shop: Bookshop, stack: Stack) -> None:
    """Runs until it is interrupted, or a part of the stack ends."""
    mistakes = itertools.cycle(_MISTAKES)
    async with Client(stack.settings) as client, Publisher(stack.settings) as publisher:
        for visit in itertools.count():
            stack.check_running()
            # A visit that fails, as after a laptop's sleep, does not close the shop.
            with suppress(RequestFailed, Unavailable):
                await _visit(shop, client)
                if visit % _VISITS_PER_MISTAKE == 0:
                    await publisher.publish(
                        publisher.topics.ratings, [(None, msgspec.json.encode(next(mistakes)))]
                    )
            busyness = 1 + 0.6 * math.sin(time.monotonic() / 6)
            await asyncio.sleep(shop.random.expovariate(VISITS_PER_SECOND * busyness))


async def _visit(shop: Bookshop, client: Client) -> None:
    reader = shop.random.choice(shop.readers)
    offered = (await client.recommend(reader)).items
    mood = shop.random.random()
    if mood < 0.6:
        book = shop.pick(reader)
        await client.rate(reader, book, shop.opinion(reader, book))
    elif mood < 0.7 and offered:
        book = shop.random.choice(offered).item_id
        await client.feedback(reader, book, "liked" if shop.opinion(reader, book) >= 4 else "unwanted")
