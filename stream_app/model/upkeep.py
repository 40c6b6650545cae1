"""What is no longer to be kept, as changes. One learn worker stores them, so that every model follows."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from stream_app.contract.changes import DELETED, END_OF_TIME, EXPIRED, Changes, Fact, Opinions, Trim
from stream_app.contract.dating import DAY, SECOND
from stream_app.model.ledger import are_of_kinds
from stream_app.model.settings import ModelSettings
from stream_app.model.state import State
from stream_app.model.timelines import time_of

# So many users or items of each sort at a time.
_MOST = 200
# Redis rewrites all of a user's interactions to drop some, so it waits until that frees one in so many.
_WASTE_SHARE = 8
_LONGEST_PAUSE, _SHORTEST_PAUSE = 10.0, 0.1


def pause_between(settings: ModelSettings) -> float:
    """Seconds between two looks: short beside the times that are to be kept."""
    waits = [days * DAY / SECOND / 10 for days in (settings.visitor_days, settings.expired_days) if days]
    return max(_SHORTEST_PAUSE, min([_LONGEST_PAUSE, *waits]))


def upkeep(state: State, now: int) -> Changes | None:
    """`state` must hold every event that was sent by `now`; with 0, nothing goes for its age.

    There may be more once these are applied.
    """
    changes = Changes(Opinions(), list(islice(_long_expired(state, now), _MOST)))
    changes.erasures += islice(state.visitors.owed.values(), _MOST)
    sums = state.users.sums
    for user in np.flatnonzero(_WASTE_SHARE * (sums["waste"] - 1) > sums["interactions"])[:_MOST].tolist():
        changes.trims += _outgrown(state, user)
    idle_since = now - round(state.settings.visitor_days * DAY)
    for user in islice(_idle_visitors(state, idle_since), _MOST):
        own = state.visitors.own_after(user), END_OF_TIME
        changes.trims.append(Trim(state.users.ids[user] or "", state.kinds.weak, *own, sent_by=idle_since))
        changes.erasures += map(state.visitors.erasure_of, state.visitors.feeding(user))
    return changes if changes.facts or changes.erasures or changes.trims else None


def _idle_visitors(state: State, idle_since: int) -> Iterator[int]:
    if not state.settings.visitor_days:
        return
    users = state.users
    is_idle = (
        (users.last_sent <= idle_since) & (users.sums["interactions"] > 0) & (users.sums["lasting"] == 0)
    )
    for user in map(int, np.flatnonzero(is_idle)):
        # A rating that was removed, or a mark that was undone, was sent for them too.
        newest = time_of(int(state.histories.of(user)["stamp"].max(initial=0)))
        if newest <= idle_since and not users.interests_of(user):
            yield user


def _outgrown(state: State, user: int) -> Iterator[Trim]:
    ids, visitors, held = state.users.ids, state.visitors, state.ledger.held_by(user)
    yield Trim(ids[user] or "", [], -1, -1)
    for kind in state.kinds.weak:
        number = [state.kinds.numbers[kind]]
        if len(kept := held["stamp"][are_of_kinds(held, number)]) >= state.settings.max_history:
            before = time_of(int(kept.min())) - 1
            yield Trim(ids[user] or "", [kind], visitors.own_after(user), before)
            yield from _outgrown_gifts(state, user, kind, before)


def _outgrown_gifts(state: State, user: int, kind: str, before: int) -> list[Trim]:
    """A visitor's merges that follow each other make one trim, since each trim reads all that is held."""
    number, trims = [state.kinds.numbers[kind]], list[Trim]()
    last: dict[int, Trim] = {}
    for merge in state.visitors.feeding(user):
        start, end = state.visitors.start_of(merge), min(before, merge.time)
        if merge.visitor in last and last[merge.visitor].time == start:
            last[merge.visitor].time = max(start, end)
        elif np.count_nonzero(are_of_kinds(merge.edits, number) & (time_of(merge.edits["stamp"]) <= before)):
            trims.append(Trim(state.users.ids[merge.visitor] or "", [kind], start, end))
            last[merge.visitor] = trims[-1]
    return trims


def _long_expired(state: State, now: int) -> Iterator[Fact]:
    """The deletion is dated by the item's own newest field, so that it cannot beat one that is on its way."""
    if not state.settings.expired_days or not now:
        return
    lifetimes, long_ago = state.lifetimes, now - round(state.settings.expired_days * DAY)
    times = lifetimes.times
    for item in np.flatnonzero(
        (times["expires_at"] <= long_ago) & (times["last_sent"] <= long_ago) & ~lifetimes.is_deleted
    ).tolist():
        yield Fact(
            state.items.ids[item],
            DELETED,
            lifetimes.newest_field(item),
            EXPIRED,
            int(times["last_sent"][item]),
        )
