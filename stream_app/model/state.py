"""The facts in force, and what is counted from them."""

from collections.abc import Iterator

import numpy as np

from stream_app.contract.changes import Changes, Fact, Opinions
from stream_app.model.arrays import Scratch
from stream_app.model.catalogue import Catalogue
from stream_app.model.counting import TOTALS, count_effects, is_known
from stream_app.model.items import Items
from stream_app.model.merging import ERASED, merge
from stream_app.model.settings import ModelSettings
from stream_app.model.timelines import Timelines, entry_lists, kind_of, time_of
from stream_app.model.trends import Trends
from stream_app.model.units import units_of
from stream_app.model.users import Users

_LEAST_STEP = 500


class State:
    """Between calls every history is tidy. An item's raters are tidied by whoever needs their order.

    Without `for_lists`, the catalogue and the trends stay empty.
    """

    def __init__(self, settings: ModelSettings, for_lists: bool) -> None:
        self.settings, self.units = settings, units_of(settings.scale)
        self.users, self.items = Users(), Items()
        self.histories, self.raters = entry_lists(), entry_lists()
        self.catalogue, self.trends = Catalogue(), Trends(settings.trend)
        self.scratch = Scratch()
        self._totals = np.zeros(1, TOTALS)
        self.totals = self._totals[0]
        self._for_lists = for_lists
        self.fit()

    def fit(self) -> None:
        """Lengthen every array to match the users' and the items' own."""
        self.histories.fit(len(self.users.hashes))
        if len(self.raters.heads) < (items := len(self.items.hashes)):
            self.raters.fit(items)
            self.catalogue.fit(items)
            self.trends.fit(items)

    @property
    def by_user(self) -> Timelines:
        return Timelines(self.histories.heads, self.histories.cells, self.users.hashes, self.items.hashes)

    @property
    def by_item(self) -> Timelines:
        return Timelines(self.raters.heads, self.raters.cells, self.items.hashes, self.users.hashes)

    def learn(self, changes: Changes) -> list[np.ndarray]:
        """Carry out the erasures, and then merge the rest. Returns arrays of the effects."""
        users = self.users
        effects = [self._erase(user) for user in users.erase(changes.erasures)] if changes.erasures else []
        if changes.facts:
            self._describe(changes.facts)
        if len(changes.opinions.times):
            effects += self._learn_opinions(changes.opinions)
        while users.erased:
            user = users.erased.pop()
            if not len(self.histories.of(user)) and user not in users.interests:
                users.release(user)
        return effects

    def _erase(self, user: int) -> np.ndarray:
        history = self.histories.of(user)
        history = history[time_of(history["stamp"]) < self.users.kept_from[user]]
        items, kinds = history["other"].astype(np.int64), kind_of(history["stamp"])
        count = len(history)
        return self._merge(np.full(count, user), items, np.full(count, ERASED), kinds, np.zeros(count))

    def _describe(self, facts: list[Fact]) -> None:
        for fact in facts:
            if fact.field == "interests":
                self.users.describe(fact)
        facts = [fact for fact in facts if fact.field != "interests"]
        items = np.unique(self._slots(self.items, [fact.subject_id for fact in facts]))
        self.fit()
        if self._for_lists:
            self.catalogue.describe(facts, self.items.slots)
        self.totals.known_items += np.count_nonzero(~is_known(self.items.sums[items]))
        self.items.sums["is_described"][items] = True
        self.items.note_changed(items)

    def _learn_opinions(self, opinions: Opinions) -> Iterator[np.ndarray]:
        users, items = self._slots(self.users, opinions.user_ids), self._slots(self.items, opinions.item_ids)
        if len(users) != len(items):
            raise ValueError("the columns of the opinions differ in length")
        times, kinds = (np.fromiter(each, np.int64, len(users)) for each in (opinions.times, opinions.kinds))
        ratings, done = np.fromiter(opinions.values, np.float64, len(users)), 0
        while done < len(users):
            # Room is made before it is known which opinions are new, so not for too many at once.
            some = slice(done, done := done + max(_LEAST_STEP, len(self.histories.cells) // 32))
            one_each = np.ones_like(users[some])
            self.histories.reserve(users[some], one_each)
            self.raters.reserve(items[some], one_each)
            yield self._merge(users[some], items[some], times[some], kinds[some], ratings[some])

    def _merge(
        self, users: np.ndarray, items: np.ndarray, times: np.ndarray, kinds: np.ndarray, ratings: np.ndarray
    ) -> np.ndarray:
        effects, gained = merge(
            self.by_user, self.by_item, self.units, self.users.kept_from, users, items, times, kinds, ratings
        )
        self.totals.ratings += gained
        count_effects(effects, self.users.sums, self.items.sums, self._totals, self.units)
        if self._for_lists:
            self.trends.learn(effects, self.raters, self.units)
            self.items.note_changed(effects["item_slot"])
        return effects

    def _slots(self, register: Users | Items, ids: list[str]) -> np.ndarray:
        try:
            return np.fromiter(map(register.slots.__getitem__, ids), np.int64, len(ids))
        except KeyError:
            register.add(ids)
            self.fit()
            return self._slots(register, ids)
