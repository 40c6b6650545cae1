"""Moving what visitors did to the users that they were merged into, by the rule of `contract/merges.py`.

An erasure of any id on an event's way drops it for good, as an erasure of its merge's stretch of time.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_app.contract.changes import Erasure, Fact, user_hash
from stream_app.contract.merges import by_time, owner_of, taker
from stream_app.model.ledger import Ledger
from stream_app.model.merging import EDIT, standing_opinions
from stream_app.model.timelines import INTERACTION, IS_GIVEN, kind_of, time_of
from stream_app.model.users import Interests, Users, newer_interests

_NOTHING = np.zeros(0, EDIT)


@dataclass(eq=False, slots=True)
class Merge:
    """What `visitor` did since its last merge, up to `time`. It went `into` a user, and on to `owner`."""

    visitor: int
    time: int
    into: int
    owner: int
    edits: np.ndarray
    interests: Interests | None = None

    def has_opinions(self) -> bool:
        return bool(self.interests or np.count_nonzero(kind_of(self.edits["stamp"]) != INTERACTION))


class Visitors:
    """An owner's history has a copy of each merge's edits, marked as given. `settle` follows any change."""

    def __init__(self, users: Users, ledger: Ledger) -> None:
        self._users, self._ledger = users, ledger
        self._from: dict[int, list[Merge]] = {}
        self._into: dict[int, dict[Merge, None]] = {}
        # Those whose given entries must be laid out afresh, and the merges with something new to give.
        self._losers: set[int] = set()
        self._giving: dict[Merge, None] = {}
        # Erasures that follow from others, until the log shows that Redis has them too.
        self.owed: dict[tuple[str, int], Erasure] = {}

    def involves(self, user: int) -> bool:
        return user in self._from or user in self._into

    def merges_of(self, visitor: int) -> list[Merge]:
        return self._from.get(visitor, [])

    def own_after(self, user: int) -> int:
        """What this id does later than this is its own."""
        return self._from[user][-1].time if user in self._from else -1

    def feeding(self, owner: int) -> list[Merge]:
        return sorted((merge for merge in self._upstream(owner) if merge.owner == owner), key=by_time)

    def start_of(self, merge: Merge) -> int:
        """The time of its visitor's merge before it, or −1."""
        merges = self._from[merge.visitor]
        place = bisect_left(merges, merge.time, key=by_time)
        return merges[place - 1].time if place else -1

    def erasure_of(self, merge: Merge) -> Erasure:
        visitor_id = self._users.ids[merge.visitor] or ""
        return Erasure(user_hash(visitor_id), merge.time, visitor_id, self.start_of(merge))

    def merge(self, visitor: int, time: int, into: int, sent: int) -> None:
        """Of two merges of one visitor at one time, the one that comes last stands."""
        users, later = self._users, self._taker(visitor, time)
        if users.is_erased(visitor, time):
            return
        if later and later.time == time:
            self._unlink(merge := later)
            merge.into = into
        else:
            merge = Merge(visitor, time, into, visitor, _NOTHING)
            self._take_over(merge, later)
            merges = self._from.setdefault(visitor, [])
            merges.insert(bisect_left(merges, time, key=by_time), merge)
            users.plain_from[visitor] = max(users.plain_from[visitor], time + 1)
        self._into.setdefault(into, {})[merge] = None
        for each in sorted({merge, *self._upstream(visitor)}, key=by_time, reverse=True):
            self._route(each)
        users.last_sent[merge.owner] = max(users.last_sent[merge.owner], sent)
        if users.is_erased(into, time):
            self._void(merge)

    def describe(self, fact: Fact) -> None:
        """Stated interests."""
        users, user = self._users, self._users.slot_of(fact.subject_id)
        if users.is_erased(user, fact.time):
            return
        if merge := self._taker(user, fact.time):
            merge.interests = newer_interests(merge.interests, fact)
            self._losers.add(merge.owner)
        else:
            users.interests[user] = newer_interests(users.interests.get(user), fact)

    def divert(self, edits: np.ndarray) -> np.ndarray:
        """Drop the edits that are erased, and hand others to their merges. Returns those of the rest."""
        is_special = time_of(edits["stamp"]) < self._users.plain_from[edits["user_slot"]]
        if not np.count_nonzero(is_special):
            return edits
        special = edits[is_special]
        special = special[special["user_slot"].argsort(kind="stable")]
        own = [edits[~is_special]]
        for its in np.split(special, np.flatnonzero(np.diff(special["user_slot"])) + 1):
            user = int(its["user_slot"][0])
            its = its[~self._users.is_erased(user, time_of(its["stamp"]))]
            merges = self.merges_of(user)
            takers = np.searchsorted(np.array([merge.time for merge in merges]), time_of(its["stamp"]))
            own.append(its[takers == len(merges)])
            for place in np.unique(takers[takers < len(merges)]).tolist():
                self._extend(merges[place], its[takers == place])
        return np.concatenate(own, dtype=EDIT)

    def erase(self, user: int, after: int, time: int) -> None:
        """Drop what an id did, and what it was given, later than `after` and up to `time`."""
        pending = [(user, after, time)]
        while pending:
            user, after, time = pending.pop()
            self._drop(user, after, time)
            for merge in [each for each in self._into.get(user, ()) if after < each.time <= time]:
                pending.append((merge.visitor, self._owe(merge).after, merge.time))

    def settle(self) -> None:
        """Bring the given entries and interests of all who are affected in line with the merges."""
        users, ledger = self._users, self._ledger
        for user in self._losers:
            users.given_interests.pop(user, None)
            if ledger.holds_any(user):
                held = ledger.held_by(user)
                ledger.remove(held[held["stamp"] & IS_GIVEN != 0])
            self._giving |= dict.fromkeys(self.feeding(user))
        # Opinions from several merges contend, so they are all given again, in one order.
        for owner in {merge.owner for merge in self._giving if merge.has_opinions()}:
            self._giving |= dict.fromkeys(filter(Merge.has_opinions, self.feeding(owner)))
        given = []
        for merge in sorted(self._giving, key=lambda merge: (merge.time, users.ids[merge.visitor])):
            owner = merge.owner
            users.last_sent[owner] = max(users.last_sent[owner], users.last_sent[merge.visitor])
            if (
                merge.interests
                and merge.interests.time >= users.given_interests.get(owner, merge.interests).time
            ):
                users.given_interests[owner] = merge.interests
            if len(merge.edits):
                given.append(copy := merge.edits.copy())
                copy["user_slot"], copy["stamp"] = owner, copy["stamp"] | IS_GIVEN
        self._losers, self._giving = set(), {}
        if given:
            # Oldest first, so that the newest stands, and of equal dates that of the later merge.
            edits = np.concatenate(given, dtype=EDIT)
            ledger.add(edits[time_of(edits["stamp"]).argsort(kind="stable")])

    def _taker(self, visitor: int, time: int) -> Merge | None:
        return taker(self.merges_of(visitor), time)

    def _upstream(self, user: int) -> Iterator[Merge]:
        """Every merge whose edits may pass through this user."""
        reached, pending = {user}, [user]
        while pending:
            for merge in self._into.get(pending.pop(), ()):
                yield merge
                if merge.visitor not in reached:
                    reached.add(merge.visitor)
                    pending.append(merge.visitor)

    def _route(self, merge: Merge) -> None:
        """Every later merge must have been routed."""
        onward = self._taker(merge.into, merge.time)
        owner = onward.owner if onward and onward.time > merge.time else owner_of(merge, self._from)
        if merge.owner != owner:
            self._losers.add(merge.owner)
        merge.owner, self._giving[merge] = owner, None

    def _take_over(self, merge: Merge, later: Merge | None) -> None:
        """What a new merge takes was a later merge's so far, or else the visitor's own."""
        visitor, interests = merge.visitor, self._users.interests
        if later:
            is_older = time_of(later.edits["stamp"]) <= merge.time
            merge.edits, later.edits = later.edits[is_older], later.edits[~is_older]
            if later.interests and later.interests.time <= merge.time:
                merge.interests, later.interests = later.interests, None
            self._losers.add(later.owner)
        else:
            merge.edits = self._remove_own(visitor, -1, merge.time)
            if visitor in interests and interests[visitor].time <= merge.time:
                merge.interests = interests.pop(visitor)

    def _remove_own(self, user: int, after: int, time: int) -> np.ndarray:
        if not self._ledger.holds_any(user):
            return _NOTHING
        held = self._ledger.held_by(user)
        held = held[is_between(held, after, time) & (held["stamp"] & IS_GIVEN == 0)]
        self._ledger.remove(held)
        # One of them may have stood for a given copy too.
        self._losers.add(user)
        return held

    def _extend(self, merge: Merge, edits: np.ndarray) -> None:
        both = np.concatenate([merge.edits, edits], dtype=EDIT)
        is_interaction = kind_of(both["stamp"]) == INTERACTION
        distinct = np.unique(both[is_interaction].view(f"V{EDIT.itemsize}")).view(EDIT)
        merge.edits = np.concatenate([distinct, standing_opinions(both[~is_interaction])], dtype=EDIT)
        self._giving[merge] = None
        self._users.sums["waste"][merge.visitor] += np.count_nonzero(is_interaction) - len(distinct)

    def _void(self, merge: Merge) -> None:
        self.erase(merge.visitor, self._owe(merge).after, merge.time)

    def _owe(self, merge: Merge) -> Erasure:
        erasure = self.erasure_of(merge)
        self.owed[erasure.user_hash, erasure.time] = erasure
        self._users.erase(erasure)
        return erasure

    def _drop(self, user: int, after: int, time: int) -> None:
        self._remove_own(user, after, time)
        if user in self._users.interests and after < self._users.interests[user].time <= time:
            del self._users.interests[user]
        merges = self._from.pop(user, [])
        for merge in merges:
            if after < merge.time <= time:
                self._unlink(merge)
                self._giving.pop(merge, None)
                self._losers.add(merge.owner)
            else:
                self._from.setdefault(user, []).append(merge)
        if later := self._taker(user, time):
            later.edits = later.edits[~is_between(later.edits, after, time)]
            if later.interests and after < later.interests.time <= time:
                later.interests = None
            self._losers.add(later.owner)

    def _unlink(self, merge: Merge) -> None:
        del self._into[merge.into][merge]
        if not self._into[merge.into]:
            del self._into[merge.into]
        self._users.perhaps_idle.add(merge.into)


def is_between(edits: np.ndarray, after: int, time: int) -> np.ndarray:
    times = time_of(edits["stamp"])
    return (after < times) & (times <= time)
