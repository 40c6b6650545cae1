"""Reading all that is held on one person: under their own id, and under those that were merged into it."""

from collections import defaultdict
from collections.abc import AsyncIterator
from itertools import compress
from typing import NamedTuple

from msgspec.structs import astuple

from stream_app.contract.changes import MERGED_INTO, Changes, Opinions
from stream_app.contract.merges import owner_of, taker
from stream_app.store.connection import Connection
from stream_app.store.snapshot import read_user, scan_facts


class _Merge(NamedTuple):
    time: int
    into: str
    visitor: str


async def read_person(redis: Connection, user_id: str) -> AsyncIterator[Changes]:
    """What the id has given away is left out, since on a shared computer that is another person's."""
    standing: dict[str, dict[int, _Merge]] = defaultdict(dict)
    async for facts in scan_facts(redis, MERGED_INTO):
        for fact in facts:
            standing[fact.subject_id][fact.time] = _Merge(fact.time, fact.value, fact.subject_id)
    merges = {visitor: sorted(its.values()) for visitor, its in standing.items()}
    theirs = {merge for its in merges.values() for merge in its if owner_of(merge, merges) == user_id}

    for sender in sorted({user_id, *(merge.visitor for merge in theirs)}):
        held = await read_user(redis, sender)

        def is_theirs(time: int, sender: str = sender, held: Changes = held) -> bool:
            if any(erasure.after < time <= erasure.time for erasure in held.erasures):
                return False
            merge = taker(merges.get(sender, ()), time)
            return merge in theirs if merge else sender == user_id

        kept = list(map(is_theirs, held.opinions.times))
        yield Changes(
            Opinions(*(list(compress(column, kept)) for column in astuple(held.opinions))),
            [fact for fact in held.facts if is_theirs(fact.time)],
            held.erasures if sender == user_id else [],
            interactions={sender: [each for each in held.interactions[sender] if is_theirs(each.time)]},
        )
