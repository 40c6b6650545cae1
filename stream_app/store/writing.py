"""Storing changes."""

from collections.abc import Sequence

import msgspec

from stream_app.bookmark import Step
from stream_app.changes import ChangeBuilder
from stream_app.store.connection import Connection


async def store_changes(
    redis: Connection, built: ChangeBuilder, steps: Sequence[Step] = (), dead_letters: int = 0
) -> bool:
    """Apply the changes and move the bookmarks, all or nothing.

    False means nothing: a bookmark is not where its step starts, or the stored scale is another.
    """
    details = (
        str(built.scale),
        built.scale.high,
        [(str(step.partition), str(step.before or ""), str(step.after)) for step in steps],
        sum(step.lost for step in steps),
        dead_letters,
        [sent // 1000 for sent in built.changes.opinions.sent],
        [msgspec.json.encode(fact.value).decode() for fact in built.changes.facts],
        [fact.sent // 1000 for fact in built.changes.facts],
    )
    return bool(
        await redis.run("apply", msgspec.msgpack.encode(built.changes), msgspec.msgpack.encode(details))
    )
