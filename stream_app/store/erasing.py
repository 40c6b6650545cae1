"""Finishing, in slices, the erasures that were too large for their batch.

An erasure holds from the moment it is stored: Redis refuses the events that it covers, and readers pass over
those that are still there. Its user stays in `erasing` until none is, so anyone can take up the work.
"""

from collections.abc import Sequence

import msgspec

from stream_app.contract.changes import Changes, Opinions, user_hash
from stream_app.store.connection import Connection
from stream_app.store.snapshot import scan_hash
from stream_app.store.writing import keys_of_users

# Of interactions. It must be more than the longest line.
_BYTES_AT_ONCE = 50_000
_NO_CHANGES = msgspec.msgpack.encode(Changes(Opinions()))


async def users_being_erased(redis: Connection) -> list[str]:
    return [user_id.decode() async for page in scan_hash(redis, redis.keys.erasing) for user_id in page]


async def finish_erasures(redis: Connection) -> None:
    while await redis.call("EXISTS", redis.keys.erasing):
        for user_id in await users_being_erased(redis):
            await _finish(redis, user_id)


async def _finish(redis: Connection, user_id: str) -> None:
    names, touched = keys_of_users(redis.keys, [user_id])
    batch = {
        "keys": names,
        "user_id": user_id,
        "stretches": (await redis.call("HGET", redis.keys.erased, user_hash(user_id)) or b"").decode(),
        "most_bytes": _BYTES_AT_ONCE,
    }

    async def remove_slice(item_ids: Sequence[str]) -> bool:
        packed = msgspec.msgpack.encode(batch | {"item_ids": item_ids})
        return bool(await redis.run("finish_erasure", touched, _NO_CHANGES, packed))

    async for page in scan_hash(redis, redis.keys.opinions(user_id)):
        await remove_slice([item_id.decode() for item_id in page])
    while await remove_slice([]):
        pass
