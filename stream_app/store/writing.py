"""Storing changes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from stream_app.contract.changes import MERGED_INTO, USER_FIELDS, Changes
from stream_app.contract.list_ids import REMEMBERED, Credit
from stream_app.contract.scale import Scale
from stream_app.contract.unknown_fields import MOST_NAMES, OTHER_NAMES
from stream_app.recovery.bookmark import Step
from stream_app.store.connection import Connection
from stream_app.store.layout import Keys

_SHARED_KEYS = ("bookmarks", "descriptions", "unavailable", "unknown_fields")
# A batch's erasures read so many events, and leave the rest to `erasing.py`.
_MOST_ERASED = 2_000
_lines = msgspec.json.Encoder().encode_lines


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
    credits: Sequence[Credit] = (),
) -> Ignored | None:
    """Apply the changes, credit their lists and move the bookmarks, all or nothing.

    None means nothing: a bookmark is not where its step starts, or the stored scale is another.
    """
    keys, read_whole = redis.keys, [each.user_id for each in changes.erasures if each.user_id]
    read_whole += [fact.subject_id for fact in changes.facts if fact.field == MERGED_INTO]
    names, touched = keys_of_users(keys, [*read_whole, *(each.user_id for each in changes.trims)])
    shared = {name: getattr(keys, name) for name in _SHARED_KEYS}
    item_ids = {fact.subject_id for fact in changes.facts if fact.field not in USER_FIELDS}
    tombstones = {item_id: keys.tombstone_of(item_id) for item_id in item_ids}
    touched += [
        *set(tombstones.values()),
        *shared.values(),
        *map(names["opinions"].__add__, set(changes.opinions.user_ids)),
        *map(names["interactions"].__add__, changes.interactions),
    ]
    batch = {
        "keys": shared | names,
        "most_erased": _MOST_ERASED,
        # Text, since the MessagePack of Redis's Lua has no type for bytes.
        "interactions": [(user_id, _lines(its).decode()) for user_id, its in changes.interactions.items()],
        "tombstones": tombstones,
        "scale": str(scale),
        "steps": [(str(step.partition), str(step.before or ""), str(step.after)) for step in steps],
        "counts": {"lost_records": sum(step.lost for step in steps), "dead_letters": dead_letters},
        "unknown_fields": dict(unknown_fields or {}),
        "most_names": MOST_NAMES,
        "other_names": OTHER_NAMES,
        "fact_values": [msgspec.json.encode(fact.value).decode() for fact in changes.facts],
    }
    if credits:
        newer, older = keys.credited
        touched += [newer, older, *{keys.experiment(each.experiment) for each in credits}]
        counting = {"prefix": keys.experiment(""), "newer": newer, "older": older, "remembered": REMEMBERED}
        batch |= {"credits": credits, "counting": counting}
    ignored = await redis.run(
        "apply", touched, *map(msgspec.msgpack.encode, (replace(changes, interactions={}), batch))
    )
    return ignored and Ignored(*ignored)


def keys_of_users(keys: Keys, user_ids: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """The names that `users.lua` needs, and the keys that it may touch for all that these users hold."""
    hashes = {"erased": keys.erased, "erasing": keys.erasing}
    facts = {field: keys.facts(field) for field in USER_FIELDS}
    prefixes = {
        "opinions": keys.opinions(""),
        "interactions": keys.interactions(""),
        "spared": keys.spared(""),
    }
    own = [prefix + user_id for user_id in user_ids for prefix in prefixes.values()]
    return hashes | prefixes | {"user_facts": facts}, [*hashes.values(), *facts.values(), *own]
