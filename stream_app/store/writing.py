"""Storing changes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from stream_app.contract.changes import Changes
from stream_app.contract.scale import Scale
from stream_app.contract.unknown_fields import MOST_NAMES, OTHER_NAMES
from stream_app.recovery.bookmark import Step
from stream_app.store.connection import Connection
from stream_app.store.layout import FACT_FIELDS


class Ignored(NamedTuple):
    """The events of a batch that had no effect: those that lost to a newer one, and to an erasure."""

    outdated_events: int
    erased_events: int


async def store_changes(
    redis: Connection,
    changes: Changes,
    scale: Scale,
    steps: Sequence[Step] = (),
    dead_letters: int = 0,
    unknown_fields: Mapping[str, int] | None = None,
) -> Ignored | None:
    """Apply the changes and move the bookmarks, all or nothing.

    None means nothing: a bookmark is not where its step starts, or the stored scale is another.
    """
    keys, opinions_prefix = redis.keys, redis.keys.opinions("")
    user_ids = {*changes.opinions.user_ids, *(each.user_id for each in changes.erasures if each.user_id)}
    touched = [
        *(keys.bookmarks, keys.erased, keys.popularity, keys.unavailable, keys.unknown_fields),
        *map(keys.facts, FACT_FIELDS),
        *map(opinions_prefix.__add__, user_ids),
    ]
    batch = {
        "opinions_prefix": opinions_prefix,
        "facts_prefix": keys.facts(""),
        "scale": str(scale),
        "top_rating": scale.high,
        "steps": [(str(step.partition), str(step.before or ""), str(step.after)) for step in steps],
        "counts": {"lost_records": sum(step.lost for step in steps), "dead_letters": dead_letters},
        "unknown_fields": dict(unknown_fields or {}),
        "most_names": MOST_NAMES,
        "other_names": OTHER_NAMES,
        "fact_values": [msgspec.json.encode(fact.value).decode() for fact in changes.facts],
    }
    ignored = await redis.run("apply", touched, *map(msgspec.msgpack.encode, (changes, batch)))
    return ignored and Ignored(*ignored)
