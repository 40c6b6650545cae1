"""The facts in force, and what is counted from them."""

from itertools import chain, compress, filterfalse
from operator import attrgetter

import numpy as np

from stream_app.contract.changes import (
    DELETED,
    INTERESTS,
    MERGED_INTO,
    USER_FIELDS,
    Changes,
    Fact,
    Interaction,
    Opinions,
    Trim,
)
from stream_app.model.arrays import Scratch
from stream_app.model.catalogue import Catalogue
from stream_app.model.counting import is_known
from stream_app.model.interactions import Times, entries_of
from stream_app.model.items import Items, hashes_of
from stream_app.model.ledger import Ledger, are_of_kinds, edits_of
from stream_app.model.lifetimes import Lifetimes
from stream_app.model.markers import Markers, Placed, are_markers
from stream_app.model.merging import EDIT
from stream_app.model.settings import ModelSettings
from stream_app.model.timelines import ANY_ROLE, IS_GIVEN, Timelines
from stream_app.model.trends import Trends
from stream_app.model.users import Users
from stream_app.model.visitors import Visitors, is_between


class State:
    """Without `for_lists`, the catalogue and the trends stay empty.

    What only takes away, a deletion or a marker, makes no slot. It is set aside until something else does.
    """

    def __init__(self, settings: ModelSettings, for_lists: bool) -> None:
        self.settings, self._for_lists = settings, for_lists
        self.users, self.items = Users(), Items()
        self.lifetimes, self.catalogue, self.trends = Lifetimes(), Catalogue(), Trends(settings.trend)
        self.ledger = ledger = Ledger(settings, self.users, self.items, self.trends if for_lists else None)
        self.units, self.kinds, self.totals = ledger.units, ledger.kinds, ledger.totals
        self.histories, self.raters = ledger.main.histories, ledger.main.raters
        self.visitors = Visitors(self.users, ledger)
        self.scratch = Scratch()
        self._markers = Markers(self.users, self.items)
        # So many items have been given what was set aside for them.
        self._items_taken_up = 0
        self.fit()

    def fit(self) -> None:
        """Lengthen every array to match the users' and the items' own."""
        self.ledger.fit()
        if len(self.lifetimes.times) < (items := len(self.items.hashes)):
            for each in (self.lifetimes, self.catalogue, self.trends):
                each.fit(items)

    @property
    def by_user(self) -> Timelines:
        return self.ledger.main.by_user

    @property
    def by_item(self) -> Timelines:
        return self.ledger.main.by_item

    def learn(self, changes: Changes) -> list[np.ndarray]:
        """Returns arrays of the effects: all that may have changed a row."""
        for erasure in self.users.name(changes.erasures):
            self.visitors.owed.pop((erasure.user_hash, erasure.time), None)
            if (user := self.users.erase(erasure)) is not None:
                self.visitors.erase(user, erasure.after, erasure.time)
        self._take_up_items()
        if changes.trims:
            self._trim(changes.trims)
        if changes.facts:
            self._learn_of_users([fact for fact in changes.facts if fact.field in USER_FIELDS])
            self._describe([fact for fact in changes.facts if fact.field not in USER_FIELDS])
        # What a merge has taken from a history must be gone before more comes, or it would push that out.
        self.visitors.settle()
        if len(changes.opinions.times):
            self._learn_opinions(changes.opinions)
        if changes.interactions:
            self._learn_interactions(changes.interactions)
        self.visitors.settle()
        self._release_idle()
        self._markers.erase(changes.erasures)
        return self._take_effects()

    def advance(self, now: int) -> list[np.ndarray]:
        """Publish and expire items by the clock. Returns effects, as `learn` does."""
        if len(items := self.lifetimes.advance(now)):
            self._judge(items)
        return self._take_effects()

    def as_if_rated_again(self, items: np.ndarray) -> np.ndarray:
        """Effects that touch every row which could hold these items."""
        lengths, raters = self.raters.gather(items)
        edits = edits_of(raters["other"], items.repeat(lengths), raters["stamp"], raters["value"])
        # Raters may be untidy, and a gap names no user.
        return edits[edits["stamp"] & ANY_ROLE != 0]

    def _take_effects(self) -> list[np.ndarray]:
        effects, self.ledger.effects = self.ledger.effects, []
        return effects

    def _trim(self, trims: list[Trim]) -> None:
        """All at once, since an item that loses its newest fans has its raters counted afresh."""
        slots = self.users.slots
        if held := [self._trimmed(slots[trim.user_id], trim) for trim in trims if trim.user_id in slots]:
            self.ledger.remove(np.concatenate(held, dtype=EDIT))

    def _trimmed(self, user: int, trim: Trim) -> np.ndarray:
        """Trim the user's merges, and return the entries of their own that must go."""
        numbers = list(map(self.kinds.number_of, trim.kinds))

        def is_trimmed(edits: np.ndarray) -> np.ndarray:
            return are_of_kinds(edits, numbers) & is_between(edits, trim.after, trim.time)

        for merge in self.visitors.merges_of(user):
            if merge.time > trim.after:
                merge.edits = merge.edits[~is_trimmed(merge.edits)]
        self.users.sums["waste"][user] = 0
        self.users.perhaps_idle.add(user)
        held = self.ledger.held_by(user)
        return held[is_trimmed(held) & (held["stamp"] & IS_GIVEN == 0)]

    def _learn_of_users(self, facts: list[Fact]) -> None:
        """Merges come first, since they say whose the interests are."""
        standing = {(fact.time, fact.subject_id): fact for fact in facts if fact.field == MERGED_INTO}
        # Oldest first, or one into an erased user would take with it the share of an earlier one.
        merges = [standing[key] for key in sorted(standing)]
        self.slots(self.users, [*(fact.subject_id for fact in facts), *(fact.value for fact in merges)])
        for fact in merges:
            visitor, into = self.users.slots[fact.subject_id], self.users.slots[fact.value]
            self.visitors.merge(visitor, fact.time, into, fact.sent)
            self.users.perhaps_idle.add(into)
        for fact in facts:
            if fact.field == INTERESTS:
                self.visitors.describe(fact)

    def _describe(self, facts: list[Fact]) -> None:
        if not (facts := self._without_idle_deletions(facts)):
            return
        self.slots(self.items, [fact.subject_id for fact in facts])
        described = self.lifetimes.merge(facts, self.items.slots)
        if self._for_lists:
            self.catalogue.describe(described)
        items, sums = np.fromiter(described, np.int64), self.items.sums
        self.totals.known_items -= np.count_nonzero(is_known(sums[items]))
        sums["is_described"][items] = self.lifetimes.are_described(items)
        self.totals.known_items += np.count_nonzero(is_known(sums[items]))
        self._judge(items)

    def _without_idle_deletions(self, facts: list[Fact]) -> list[Fact]:
        if not (deleted := {fact.subject_id for fact in facts if fact.field == DELETED}):
            return facts
        deleted.difference_update(fact.subject_id for fact in facts if fact.field != DELETED)
        idle = set(compress(deleted, self.items.find(hashes_of(deleted)) < 0))
        deletions = [fact for fact in facts if fact.subject_id in idle]
        self.lifetimes.set_aside(hashes_of([fact.subject_id for fact in deletions]), deletions)
        return [fact for fact in facts if fact.subject_id not in idle]

    def _judge(self, items: np.ndarray) -> None:
        self.ledger.effects.append(self.as_if_rated_again(self.lifetimes.judge(items)))
        self.items.note_changed(items)

    def _learn_opinions(self, opinions: Opinions) -> None:
        user_ids, item_ids = opinions.user_ids, opinions.item_ids
        if len(user_ids) != len(item_ids):
            raise ValueError("the columns of the opinions differ in length")
        stamps, values = self.ledger.entries_of(opinions)
        if np.count_nonzero(is_marker := are_markers(stamps)):
            # The others come by their slots first, so that the events of one pair stay in their order.
            self.slots(self.users, _chosen(user_ids, is_placed := ~is_marker))
            self.slots(self.items, _chosen(item_ids, is_placed))
            markers = _chosen(user_ids, is_marker), _chosen(item_ids, is_marker), stamps[is_marker]
            is_placed[is_marker] = ~self._markers.set_aside(*markers)
            user_ids, item_ids = _chosen(user_ids, is_placed), _chosen(item_ids, is_placed)
            stamps, values = stamps[is_placed], values[is_placed]
        self._add(self.slots(self.users, user_ids), self.slots(self.items, item_ids), stamps, values)

    def _learn_interactions(self, by_user: dict[str, list[Interaction]]) -> None:
        interactions = list(chain.from_iterable(by_user.values()))
        users = self.slots(self.users, list(by_user)).repeat(list(map(len, by_user.values())))
        items = self.slots(self.items, list(map(attrgetter("item_id"), interactions)))
        self.add_interactions(users, items, self.kinds.numbers_of(interactions), Times.of(interactions))

    def add_interactions(self, users: np.ndarray, items: np.ndarray, kinds: np.ndarray, times: Times) -> None:
        """By slots and numbers. It is one step of `learn`, which must follow."""
        np.maximum.at(self.users.last_sent, users, times.time + times.sent_later)
        self._add(users, items, *entries_of(kinds, times))

    def _add(self, users: np.ndarray, items: np.ndarray, stamps: np.ndarray, values: np.ndarray) -> None:
        self.ledger.add(self.visitors.divert(edits_of(users, items, stamps, values)))

    def _add_markers(self, markers: Placed) -> None:
        if count := len(markers[0]):
            self._add(*markers, np.full(count, self.units.low))

    def _release_idle(self) -> None:
        users, holds_any, involves = self.users, self.ledger.holds_any, self.visitors.involves
        idle = [
            user
            for user in users.perhaps_idle
            if not (holds_any(user) or user in users.interests or involves(user))
        ]
        users.perhaps_idle.clear()
        self._markers.leave(idle)
        for user in idle:
            users.release(user)

    def slots(self, register: Users | Items, ids: list[str]) -> np.ndarray:
        """New ones are given what was set aside for them."""
        try:
            return np.fromiter(map(register.slots.__getitem__, ids), np.int64, len(ids))
        except KeyError:
            new = list(dict.fromkeys(filterfalse(register.slots.__contains__, ids)))
        register.add(new)
        self.fit()
        self._take_up_items()
        if register is self.users and self._markers.wait_for_users():
            self._add_markers(self._markers.of_new_users(self.slots(register, new)))
        return self.slots(register, ids)

    def _take_up_items(self) -> None:
        """Rows bring new items too, between two batches."""
        if self._items_taken_up < (count := len(self.items.ids)):
            new, self._items_taken_up = np.arange(self._items_taken_up, count), count
            if len(deleted := self.lifetimes.take_up(new, self.items.hashes[new])):
                self._judge(deleted)
            self._add_markers(self._markers.of_new_items(new))


def _chosen(ids: list[str], are_chosen: np.ndarray) -> list[str]:
    return list(compress(ids, are_chosen.tolist()))
