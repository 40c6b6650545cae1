"""Reading what Redis holds, a piece at a time, while it goes on changing."""

import asyncio
from collections.abc import AsyncIterator
from itertools import chain, repeat
from typing import Any, TypeVar

import msgspec
import numpy as np

from stream_app.changes import Changes, Erasure, Fact, Opinions, user_hash
from stream_app.store.connection import Connection, pairs
from stream_app.store.layout import FACT_FIELDS, OPINION, STAMP

# Small enough that Redis, which serves one command at a time, stays responsive.
_PAGE = 500
_OPINIONS_AT_ONCE = 20_000
# Time enough to get the next page's commands under way.
_HEAD_START = 0.001

Page = TypeVar("Page")


async def read_ahead(pages: AsyncIterator[Page]) -> AsyncIterator[Page]:
    """Have Redis gather each page while the caller works on the one before."""
    reading = asyncio.ensure_future(anext(pages, None))
    try:
        while (page := await reading) is not None:
            reading = asyncio.ensure_future(anext(pages, None))
            await asyncio.wait([reading], timeout=_HEAD_START)
            yield page
    finally:
        reading.cancel()


async def scan_changes(redis: Connection) -> AsyncIterator[Changes]:
    """Everything stored, erasures first. Following the log from before the scan makes up for what moved."""
    async for stored in scan_hash(redis, redis.keys.erased):
        yield Changes(
            Opinions(), erasures=[Erasure(hashed.decode(), int(time)) for hashed, time in stored.items()]
        )
    for field in FACT_FIELDS:
        async for stored in scan_hash(redis, redis.keys.facts(field)):
            yield Changes(
                Opinions(), [_fact(subject.decode(), field, value) for subject, value in stored.items()]
            )
    async for user_ids in scan_opinion_holders(redis):
        while user_ids:
            opinions, users_read = await _read_opinions(redis, user_ids)
            del user_ids[:users_read]
            yield Changes(opinions)


async def read_user(redis: Connection, user_id: str) -> Changes:
    """All that is held on one person."""
    opinions, _ = await _read_opinions(redis, [user_id])
    interests = await redis.call("HGET", redis.keys.facts("interests"), user_id)
    erased_at = await redis.call("HGET", redis.keys.erased, user_hash(user_id))
    return Changes(
        opinions,
        [_fact(user_id, "interests", interests)] if interests else [],
        [Erasure(user_hash(user_id), int(erased_at))] if erased_at else [],
    )


async def scan_user_ids(redis: Connection) -> AsyncIterator[list[str]]:
    """Everyone on whom something is held, some more than once."""
    async for user_ids in scan_opinion_holders(redis):
        yield user_ids
    async for stored in scan_hash(redis, redis.keys.facts("interests")):
        yield [user_id.decode() for user_id in stored]


async def scan_opinion_holders(redis: Connection) -> AsyncIterator[list[str]]:
    prefix = redis.keys.opinions("")
    async for keys in _scan(redis, ("SCAN",), "MATCH", f"{prefix}*"):
        yield [key[len(prefix) :].decode() for key in keys]


async def scan_hash(redis: Connection, key: str) -> AsyncIterator[dict[bytes, bytes]]:
    async for flat in _scan(redis, ("HSCAN", key)):
        yield pairs(flat)


async def _scan(redis: Connection, command: tuple[str, ...], *options: str) -> AsyncIterator[list[bytes]]:
    cursor = None
    while cursor != b"0":
        cursor, page = await redis.call(*command, cursor or 0, "COUNT", _PAGE, *options)
        if page:
            yield page


async def _read_opinions(redis: Connection, user_ids: list[str]) -> tuple[Opinions, int]:
    """The opinions of the first few users, and how many users that was."""
    counts, item_ids, packed = await redis.run("read_opinions", _OPINIONS_AT_ONCE, *user_ids)
    columns = np.frombuffer(packed, OPINION)
    opinions = Opinions(
        list(chain.from_iterable(map(repeat, user_ids, counts))),
        msgspec.msgpack.decode(item_ids),
        columns["time"].astype(np.int64).tolist(),
        columns["kind"].tolist(),
        columns["value"].tolist(),
    )
    return opinions, len(counts)


def _fact(subject_id: str, field: Any, stored: bytes) -> Fact:
    return Fact(
        subject_id, field, int(STAMP.unpack_from(stored)[0]), msgspec.json.decode(stored[STAMP.size :])
    )
