"""Reading what Redis holds, a piece at a time, while it goes on changing."""

import asyncio
from collections.abc import AsyncIterator
from itertools import chain, repeat
from typing import TypeVar

import msgspec
import numpy as np

from stream_app.contract.changes import Changes, Erasure, Fact, Field, Opinions, user_hash
from stream_app.store.connection import Connection, pairs
from stream_app.store.layout import FACT_FIELDS, OPINION, Keys

_OPINIONS_AT_ONCE = 20_000
# Time enough to get the next page's commands under way.
_HEAD_START = 0.001

_OPINION = np.dtype(OPINION)

Page = TypeVar("Page")
# User ids, item ids, and the stored entries.
OpinionColumns = tuple[list[str], list[str], np.ndarray]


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
    keys = redis.keys
    async for erasures in scan_erasures(redis, keys):
        yield Changes(Opinions(), erasures=erasures)
    for field in FACT_FIELDS:
        async for stored in scan_hash(redis, keys.facts(field)):
            yield Changes(Opinions(), _facts(field, stored))
    async for user_ids, item_ids, entries in scan_opinions(redis, keys, _OPINION):
        yield Changes(_opinions(user_ids, item_ids, entries))


async def read_user(redis: Connection, user_id: str) -> Changes:
    """All that is held on one person."""
    _, columns = await _read_opinions(redis, redis.keys, _OPINION, [user_id])
    interests = await redis.call("HGET", redis.keys.facts("interests"), user_id)
    erased_at = await redis.call("HGET", redis.keys.erased, user_hash(user_id))
    return Changes(
        _opinions(*columns),
        _facts("interests", {user_id.encode(): interests} if interests else {}),
        [Erasure(user_hash(user_id), int(erased_at))] if erased_at else [],
    )


async def scan_user_ids(redis: Connection) -> AsyncIterator[list[str]]:
    """Everyone on whom something is held, some more than once."""
    async for user_ids in _scan_opinion_holders(redis, redis.keys):
        yield user_ids
    async for stored in scan_hash(redis, redis.keys.facts("interests")):
        yield [user_id.decode() for user_id in stored]


async def scan_erasures(redis: Connection, keys: Keys) -> AsyncIterator[list[Erasure]]:
    async for stored in scan_hash(redis, keys.erased):
        yield [Erasure(hashed.decode(), int(time)) for hashed, time in stored.items()]


async def scan_opinions(redis: Connection, keys: Keys, entry: np.dtype) -> AsyncIterator[OpinionColumns]:
    """Each page has all the opinions of some users."""
    async for user_ids in _scan_opinion_holders(redis, keys):
        while user_ids:
            users_read, columns = await _read_opinions(redis, keys, entry, user_ids)
            del user_ids[:users_read]
            yield columns


async def scan_hash(redis: Connection, key: str) -> AsyncIterator[dict[bytes, bytes]]:
    async for flat in redis.scan(("HSCAN", key)):
        yield pairs(flat)


def facts_of(subject_id: str, field: Field, cell: list[tuple[int, int, str]]) -> list[Fact]:
    return [Fact(subject_id, field, time, msgspec.json.decode(value), sent) for time, sent, value in cell]


def _facts(field: Field, stored: dict[bytes, bytes]) -> list[Fact]:
    return [
        fact
        for subject_id, cell in stored.items()
        for fact in facts_of(subject_id.decode(), field, msgspec.msgpack.decode(cell))
    ]


async def _scan_opinion_holders(redis: Connection, keys: Keys) -> AsyncIterator[list[str]]:
    prefix = keys.opinions("")
    async for found in redis.scan(("SCAN",), "MATCH", f"{prefix}*"):
        yield [key[len(prefix) :].decode() for key in found]


async def _read_opinions(
    redis: Connection, keys: Keys, entry: np.dtype, user_ids: list[str]
) -> tuple[int, OpinionColumns]:
    """How many of the users were read, and their opinions."""
    counts, item_ids, packed = await redis.run(
        "read_opinions", map(keys.opinions, user_ids), entry.itemsize, _OPINIONS_AT_ONCE
    )
    owners = list(chain.from_iterable(map(repeat, user_ids, counts)))
    return len(counts), (owners, msgspec.msgpack.decode(item_ids), np.frombuffer(packed, entry))


def _opinions(user_ids: list[str], item_ids: list[str], entries: np.ndarray) -> Opinions:
    times, sent = (entries[name].astype(np.int64).tolist() for name in ("time", "sent"))
    return Opinions(user_ids, item_ids, times, entries["kind"].tolist(), entries["value"].tolist(), sent)
