"""What is no longer to be kept, as changes. One learn worker stores them, so that every model follows."""

from collections.abc import Callable, Iterator
from itertools import islice, zip_longest

import numpy as np

from stream_app.contract.changes import DELETED, END_OF_TIME, EXPIRED, Changes, Fact, Opinions, Trim
from stream_app.contract.dating import DAY, SECOND
from stream_app.model.counting import is_known
from stream_app.model.ledger import are_of_kinds
from stream_app.model.markers import are_markers
from stream_app.model.settings import ModelSettings
from stream_app.model.state import State
from stream_app.model.timelines import tidy, time_of

# So many users or items of each sort at a time.
_MOST = 200
# Redis rewrites all of a user's interactions to drop some, so it waits until that frees one in so many.
_WASTE_SHARE = 8
_LONGEST_PAUSE, _SHORTEST_PAUSE = 10.0, 0.1
# An item's slot takes about as much memory as so many ratings.
_ENTRIES_PER_SLOT = 25
_LEAST_DEAD = 5_000

Slots = np.ndarray | slice


def pause_between(settings: ModelSettings) -> float:
    """Seconds between two looks: short beside the times that are to be kept."""
    waits = [days * DAY / SECOND / 10 for days in (settings.visitor_days, settings.expired_days) if days]
    return max(_SHORTEST_PAUSE, min([_LONGEST_PAUSE, *waits]))


def upkeep(state: State, now: int) -> Iterator[Changes]:
    """Small parts, each to be applied before the next is taken. There may be more once they all are.

    `state` must hold every event that was sent by `now`; with 0, nothing goes for its age.
    """
    idle_since = now - round(state.settings.visitor_days * DAY)
    due = _long_expired(state, now), _wasteful(state), _idle_visitors(state, idle_since)
    for items, wasteful, idle in zip_longest(*due, fillvalue=()):
        changes = Changes(Opinions(), [_deletion(state, item) for item in items])
        changes.trims += (trim for user in wasteful for trim in _outgrown(state, user))
        for user in idle:
            own = state.visitors.own_after(user), END_OF_TIME
            changes.trims.append(
                Trim(state.users.ids[user] or "", state.kinds.weak, *own, sent_by=idle_since)
            )
            changes.erasures += map(state.visitors.erasure_of, state.visitors.feeding(user))
        changes.erasures += islice(state.visitors.owed.values(), _MOST)
        yield changes
    while erasures := list(islice(state.visitors.owed.values(), _MOST)):
        yield Changes(Opinions(), erasures=erasures)


def is_mostly_dead(state: State) -> bool:
    """Whether the slots of items that nothing refers to take more room than other items and all ratings."""
    items, totals, count = state.items, state.totals, len(state.items.ids)
    enough = max(_LEAST_DEAD, (count + (totals.ratings + totals.interactions) // _ENTRIES_PER_SLOT) // 2)
    if count - totals.known_items < enough:
        return False
    dead = np.flatnonzero(~is_known(items.sums[:count]))
    for book in (state.ledger.main, state.ledger.shown):
        tidy(book.by_item, dead)
        lengths, entries = book.raters.gather(dead)
        dead = np.delete(dead, np.arange(len(dead)).repeat(lengths)[~are_markers(entries["stamp"])])
    return bool(len(dead) >= enough)


def _in_parts(
    are_due: Callable[[Slots], np.ndarray], order: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Iterator[list[int]]:
    """All slots are searched only once. Each part is checked again when its turn comes."""
    found = order(np.flatnonzero(are_due(slice(None))))
    for start in range(0, len(found), _MOST):
        some = found[start : start + _MOST]
        yield some[are_due(some)].tolist()


def _wasteful(state: State) -> Iterator[list[int]]:
    def are_due(users: Slots) -> np.ndarray:
        sums = state.users.sums[users]
        return _WASTE_SHARE * (sums["waste"] - 1) > sums["interactions"]

    return _in_parts(are_due)


def _idle_visitors(state: State, idle_since: int) -> Iterator[list[int]]:
    users = state.users

    def are_due(slots: Slots) -> np.ndarray:
        sums = users.sums[slots]
        return (users.last_sent[slots] <= idle_since) & (sums["interactions"] > 0) & (sums["lasting"] == 0)

    def is_idle(user: int) -> bool:
        # A rating that was removed, or a mark that was undone, was sent for them too.
        newest = time_of(int(state.histories.of(user)["stamp"].max(initial=0)))
        return newest <= idle_since and not users.interests_of(user)

    def oldest_first(slots: np.ndarray) -> np.ndarray:
        """An item that loses its newest fans has all its raters counted afresh."""
        heads, stamps = state.histories.heads[slots], np.zeros(len(slots), np.int64)
        has_any = heads["length"] > 0
        stamps[has_any] = state.histories.cells["stamp"][(heads["start"] + heads["length"] - 1)[has_any]]
        return slots[stamps.argsort()]

    if state.settings.visitor_days:
        yield from filter(None, (list(filter(is_idle, some)) for some in _in_parts(are_due, oldest_first)))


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


def _long_expired(state: State, now: int) -> Iterator[list[int]]:
    lifetimes, long_ago = state.lifetimes, now - round(state.settings.expired_days * DAY)

    def are_due(items: Slots) -> np.ndarray:
        times = lifetimes.times[items]
        return (
            (times["expires_at"] <= long_ago)
            & (times["last_sent"] <= long_ago)
            & ~lifetimes.is_deleted[items]
        )

    if state.settings.expired_days and now:
        yield from _in_parts(are_due)


def _deletion(state: State, item: int) -> Fact:
    """It is dated by the item's own newest field, so that it cannot beat one that is on its way."""
    sent = int(state.lifetimes.times["last_sent"][item])
    return Fact(state.items.ids[item], DELETED, state.lifetimes.newest_field(item), EXPIRED, sent)
