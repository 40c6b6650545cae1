"""Every user's list, in a file. The serve workers make them, so scenarios and plug-ins are their own."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_app.client import Client
from stream_app.files.lists import ListsFile
from stream_app.operations.users import users_in_force
from stream_app.settings import Settings

# So many are asked for together: enough for full batches, and few enough that live requests get a turn.
_MOST_REQUESTS, _MOST_PLACES = 500, 10_000


class Written(msgspec.Struct):
    users: int = 0
    items: int = 0
    empty_lists: int = 0
    stale_lists: int = 0
    """Those whose reply was not `fresh`."""


async def write_all_lists(
    settings: Settings,
    path: Path,
    fields: Mapping[str, Any],
    *,
    timeout: float = 10.0,
    on_progress: Callable[[int, int], None] | None = None,
) -> Written:
    """`fields` are those of a request. The file is replaced only once it is whole."""
    written = Written()
    with ListsFile(path, first_rank=fields.get("offset", 0) + 1) as file:
        async with Client(settings, timeout=timeout) as client:
            # This finds a bad request at once. If it is fresh, Redis also holds every earlier event.
            trial = await client.recommend(**fields)
            user_ids = await users_in_force(settings)
            depth = fields.get("offset", 0) + max(fields.get("n", 1), len(trial.items))
            step = min(_MOST_REQUESTS, _MOST_PLACES // depth)
            for start in range(0, len(user_ids), step):
                asked = (client.recommend(user_id, **fields) for user_id in user_ids[start : start + step])
                replies = await asyncio.gather(*asked)
                file.add(replies)
                written.users += len(replies)
                written.items += sum(len(reply.items) for reply in replies)
                written.empty_lists += sum(not reply.items for reply in replies)
                written.stale_lists += sum(not reply.fresh for reply in replies)
                if on_progress:
                    on_progress(written.users, len(user_ids))
        file.save()
    return written
