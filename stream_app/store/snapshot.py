"""Reading what Redis holds, a piece at a time, while it goes on changing."""

import asyncio
from collections.abc import AsyncIterator
from itertools import chain, repeat
from typing import TypeVar

import msgspec
import numpy as np

from stream_app.contract.changes import (
    DELETED,
    EXPIRED,
    INTERESTS,
    MERGED_INTO,
    USER_FIELDS,
    Changes,
    Erasure,
    Fact,
    Interaction,
    Opinions,
    user_hash,
)
from stream_app.store.connection import Connection, pairs
from stream_app.store.layout import OPINION, TOMBSTONE, TOMBSTONE_SHARDS, Keys

_OPINIONS_AT_ONCE = 20_000
_BYTES_AT_ONCE, _BYTES_IN_A_PAGE = 1_000_000, 4_000_000
_SHARDS_AT_ONCE = 32
# Time enough to get the next page's commands under way.
_HEAD_START = 0.001

_OPINION = np.dtype(OPINION)
interactions_in = msgspec.json.Decoder(Interaction).decode_lines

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
    """Everything, erasures and merges first. Following the log from before the scan makes up for moves."""
    async for changes in scan_all_but_interactions(redis):
        yield changes
    async for lines in scan_interactions(redis):
        yield Changes(Opinions(), interactions=_decoded(lines))


async def scan_all_but_interactions(redis: Connection) -> AsyncIterator[Changes]:
    keys = redis.keys
    async for erasures in scan_erasures(redis, keys):
        yield Changes(Opinions(), erasures=erasures)
    for field in (MERGED_INTO, INTERESTS):
        async for facts in scan_facts(redis, field):
            yield Changes(Opinions(), facts)
    async for facts in _scan_tombstones(redis):
        yield Changes(Opinions(), facts)
    async for stored in scan_hash(redis, keys.descriptions):
        yield Changes(Opinions(), [fact for pair in stored.items() for fact in _description(*pair)])
    async for user_ids, item_ids, entries in scan_opinions(redis, keys, _OPINION):
        yield Changes(_opinions(user_ids, item_ids, entries))


async def scan_interactions(redis: Connection) -> AsyncIterator[dict[str, bytes]]:
    """Each page has all the stored lines of some users."""
    page, page_bytes, at_once = dict[str, bytes](), 0, 1
    async for user_ids in _scan_holders(redis, redis.keys.interactions("")):
        while user_ids:
            lines = await _read_lines(redis, user_ids[:at_once])
            del user_ids[:at_once]
            # A scan's order is random, so the next users are about as large as these. A script could keep
            # to the size exactly, but would take Redis several times as long.
            size = sum(map(len, lines.values()))
            at_once = max(1, min(2 * at_once, _BYTES_AT_ONCE * len(lines) // (size + 1)))
            page |= lines
            if (page_bytes := page_bytes + size) >= _BYTES_IN_A_PAGE:
                yield page
                page, page_bytes = {}, 0
    if page:
        yield page


async def read_user(redis: Connection, user_id: str) -> Changes:
    """All that is held under one id."""
    _, columns = await _read_opinions(redis, redis.keys, _OPINION, [user_id])
    changes = Changes(_opinions(*columns), interactions=_decoded(await _read_lines(redis, [user_id])))
    for field in USER_FIELDS:
        if cell := await redis.call("HGET", redis.keys.facts(field), user_id):
            changes.facts += facts_of(user_id, field, msgspec.msgpack.decode(cell))
    changes.erasures = _erasures(
        user_hash(user_id), await redis.call("HGET", redis.keys.erased, user_hash(user_id)) or b""
    )
    return changes


async def scan_user_ids(redis: Connection) -> AsyncIterator[list[str]]:
    """Everyone under whose id something is held, some more than once."""
    for prefix in (redis.keys.opinions(""), redis.keys.interactions("")):
        async for user_ids in _scan_holders(redis, prefix):
            yield user_ids
    for field in USER_FIELDS:
        async for stored in scan_hash(redis, redis.keys.facts(field)):
            yield [user_id.decode() for user_id in stored]


async def scan_facts(redis: Connection, field: str) -> AsyncIterator[list[Fact]]:
    """Of one of the USER_FIELDS."""
    async for stored in scan_hash(redis, redis.keys.facts(field)):
        cells = ((user_id.decode(), msgspec.msgpack.decode(cell)) for user_id, cell in stored.items())
        yield [fact for user_id, cell in cells for fact in facts_of(user_id, field, cell)]


async def scan_erasures(redis: Connection, keys: Keys) -> AsyncIterator[list[Erasure]]:
    async for stored in scan_hash(redis, keys.erased):
        yield [erasure for hashed, text in stored.items() for erasure in _erasures(hashed.decode(), text)]


async def scan_opinions(redis: Connection, keys: Keys, entry: np.dtype) -> AsyncIterator[OpinionColumns]:
    """Each page has all the opinions of some users."""
    async for user_ids in _scan_holders(redis, keys.opinions("")):
        while user_ids:
            users_read, columns = await _read_opinions(redis, keys, entry, user_ids)
            del user_ids[:users_read]
            yield columns


async def scan_hash(redis: Connection, key: str) -> AsyncIterator[dict[bytes, bytes]]:
    async for flat in redis.scan(("HSCAN", key)):
        yield pairs(flat)


def facts_of(subject_id: str, field: str, cell: list[tuple[int, int, str]]) -> list[Fact]:
    return [Fact(subject_id, field, time, msgspec.json.decode(value), sent) for time, sent, value in cell]


async def _scan_tombstones(redis: Connection) -> AsyncIterator[list[Fact]]:
    shards = list(map(redis.keys.tombstones, range(TOMBSTONE_SHARDS)))
    if not await redis.call("EXISTS", *shards):
        return
    for start in range(0, len(shards), _SHARDS_AT_ONCE):
        facts = []
        for flat in await redis.run("read_hashes", shards[start : start + _SHARDS_AT_ONCE]):
            for item_id, packed in pairs(flat).items():
                time, sent, has_expired = map(int, TOMBSTONE.unpack(packed))
                facts.append(Fact(item_id.decode(), DELETED, time, EXPIRED if has_expired else True, sent))
        if facts:
            yield facts


def _description(item_id: bytes, packed: bytes) -> list[Fact]:
    """Deletions come first, since the other fields have outlived them."""
    cells = msgspec.msgpack.decode(packed)
    fields = sorted(cells, key=lambda field: (field != DELETED, field))
    return [fact for field in fields for fact in facts_of(item_id.decode(), field, cells[field])]


def _erasures(hashed: str, text: bytes) -> list[Erasure]:
    stretches = (each.partition(b">") for each in text.split())
    return [Erasure(hashed, int(up_to), None, int(after or -1)) for up_to, _, after in stretches]


async def _read_lines(redis: Connection, user_ids: list[str]) -> dict[str, bytes]:
    stored = await redis.call("MGET", *map(redis.keys.interactions("").__add__, user_ids))
    return {user_id: lines or b"" for user_id, lines in zip(user_ids, stored, strict=True)}


def _decoded(lines_by_user: dict[str, bytes]) -> dict[str, list[Interaction]]:
    return {user_id: interactions_in(lines) for user_id, lines in lines_by_user.items()}


async def _scan_holders(redis: Connection, prefix: str) -> AsyncIterator[list[str]]:
    async for found in redis.scan(("SCAN",), "MATCH", f"{prefix}*"):
        yield [key[len(prefix) :].decode() for key in dict.fromkeys(found)]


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
