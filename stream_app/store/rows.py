"""Storing and reading similarity rows, and the popularity sums that go with them."""

from collections.abc import AsyncIterator, Sequence

import msgspec

from stream_app.model.similarity import Standing
from stream_app.store.connection import Connection
from stream_app.store.layout import ITEM_HASH
from stream_app.store.overview import Progress
from stream_app.store.snapshot import scan_hash

# Item hashes, and the packed row of each.
PackedRows = tuple[list[int], list[bytes]]


async def store_rows(
    redis: Connection, measure: str, rows: PackedRows, standings: list[Standing], progress: Progress
) -> None:
    """Store rows that were computed at `progress.position`, and the progress with them."""
    arguments = [
        part for item_hash, row in zip(*rows, strict=True) for part in (ITEM_HASH.pack(item_hash), row)
    ]
    report, partitions = msgspec.json.encode(progress), msgspec.msgpack.encode(progress.partitions)
    keys = (
        redis.keys.rows(measure),
        redis.keys.row_positions(measure),
        redis.keys.progress,
        redis.keys.popularity,
    )
    await redis.run(
        "put_rows",
        keys,
        measure,
        progress.position,
        report,
        partitions,
        msgspec.msgpack.encode(standings),
        *arguments,
    )


async def hurry_rows(redis: Connection) -> None:
    """Have every change so far reach its rows now, however small."""
    await redis.run("hurry_rows", [])


async def read_rows(redis: Connection, measure: str, item_hashes: Sequence[int]) -> PackedRows:
    stored = await redis.call("HMGET", redis.keys.rows(measure), *map(ITEM_HASH.pack, item_hashes))
    return list(item_hashes), [row or b"" for row in stored]


async def scan_rows(redis: Connection, measure: str) -> AsyncIterator[PackedRows]:
    async for stored in scan_hash(redis, redis.keys.rows(measure)):
        yield [ITEM_HASH.unpack(field)[0] for field in stored], list(stored.values())


async def scan_row_owners(redis: Connection, measure: str) -> AsyncIterator[list[int]]:
    """The hashes of the items that have a stored row, even an empty one."""
    async for stored in scan_hash(redis, redis.keys.row_positions(measure)):
        yield [ITEM_HASH.unpack(field)[0] for field in stored]


async def scan_popular(redis: Connection) -> AsyncIterator[list[str]]:
    """The ids of the items that have a stored popularity."""
    async for flat in redis.scan(("ZSCAN", redis.keys.popularity)):
        yield [item_id.decode() for item_id in flat[::2]]
