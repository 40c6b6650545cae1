"""Every user's entries, and what is counted from them."""

import numpy as np

from stream_app.contract.changes import LIKED, Opinions
from stream_app.model.arrays import grown
from stream_app.model.counting import TOTALS, count_effects
from stream_app.model.interactions import Kinds, number_in, with_strength
from stream_app.model.items import Items
from stream_app.model.latest import Latest
from stream_app.model.lists import Lists
from stream_app.model.merging import EDIT, Rules, merge, outgrown
from stream_app.model.settings import ModelSettings
from stream_app.model.timelines import (
    ANY_ROLE,
    INTERACTION,
    KIND_SHIFT,
    NO_VALUE,
    TIME_SHIFT,
    Timelines,
    entry_lists,
    fill_from,
    kind_of,
)
from stream_app.model.trends import Trends
from stream_app.model.units import units_of
from stream_app.model.users import Users

_LEAST_STEP = 500


class Book:
    """The same entries by user and by item."""

    def __init__(self, users: Users, items: Items) -> None:
        self._users, self._items = users, items
        self.histories, self.raters = entry_lists(), entry_lists()
        # During a load there are no raters, and `merge` keeps these instead.
        self.last_holders = np.zeros(0, np.uint32)

    @property
    def by_user(self) -> Timelines:
        return Timelines(self.histories.heads, self.histories.cells, self._users.hashes, self._items.hashes)

    @property
    def by_item(self) -> Timelines:
        return Timelines(self.raters.heads, self.raters.cells, self._items.hashes, self._users.hashes)


class Ledger:
    """Between calls every history is tidy. An item's raters are tidied by whoever needs their order.

    Impressions are many and say nothing of tastes, so they have a book of their own. `effects` gathers until
    someone takes it.
    """

    def __init__(self, settings: ModelSettings, users: Users, items: Items, trends: Trends | None) -> None:
        self._users, self._items, self._trends, self._most_weak = users, items, trends, settings.max_history
        self.units, self.kinds = units_of(settings.scale), Kinds(settings.kinds)
        self._rules = Rules(self.units, self.kinds.hundredths, self.kinds.is_weak)
        self.main, self.shown = Book(users, items), Book(users, items)
        self._totals = np.zeros(1, TOTALS)
        self.totals = self._totals[0]
        self.latest = Latest()
        self.effects: list[np.ndarray] = []
        self._is_loading = False

    def fit(self) -> None:
        for book in (self.main, self.shown):
            book.histories.fit(len(self._users.hashes))
            book.raters.fit(len(self._items.hashes))
            if self._is_loading:
                book.last_holders = grown(book.last_holders, len(self._items.hashes))

    def begin_load(self) -> None:
        """An empty ledger may leave out its raters and trends until `end_load`."""
        self._is_loading = True
        self.fit()
        for book in (self.main, self.shown):
            book.histories.begin_filling()

    def end_load(self) -> None:
        self._is_loading = False
        for book in (self.main, self.shown):
            book.histories.end_filling()
            fill_from(book.histories, book.raters)
            book.last_holders = np.zeros(0, np.uint32)
        if self._trends:
            self._trends.count_afresh(self.main.raters, self.units)

    def entries_of(self, opinions: Opinions) -> tuple[np.ndarray, np.ndarray]:
        """Stamps and values. A like is the top of the scale, and a mark without a score the bottom."""
        count, units = len(opinions.user_ids), self.units
        times, kinds = (
            np.fromiter(opinions.times, np.int64, count),
            np.fromiter(opinions.kinds, np.int64, count),
        )
        ratings = np.fromiter(opinions.values, np.float64, count)
        stamps, values = times << TIME_SHIFT | kinds << KIND_SHIFT, np.floor(ratings * units.per_point + 0.5)
        if len(bare := np.isnan(ratings).nonzero()[0]):
            stamps[bare] |= NO_VALUE
            values[bare] = np.where(kinds[bare] == LIKED, units.high, units.low)
        return stamps, values

    def holds_any(self, user: int) -> bool:
        return bool(self.main.histories.heads[user].length or self.shown.histories.heads[user].length)

    def held_by(self, user: int) -> np.ndarray:
        """The edits that would add all of a user's entries."""
        entries = np.concatenate([self.main.histories.of(user), self.shown.histories.of(user)])
        stamps, values = entries["stamp"] & ~ANY_ROLE, entries["value"]
        values = np.where(kind_of(stamps) == INTERACTION, with_strength(values, 0), values)
        return edits_of(user, entries["other"], stamps, values)

    def add(self, edits: np.ndarray) -> None:
        for book, its_edits in self._by_book(edits):
            done = 0
            while done < len(its_edits):
                # Room is made before it is known which entries are new, so not for too many at once.
                some = its_edits[done : (done := done + max(_LEAST_STEP, len(book.histories.cells) // 32))]
                users = some["user_slot"].astype(np.int64)
                _reserve(book.histories, users)
                if not self._is_loading:
                    _reserve(book.raters, some["item_slot"].astype(np.int64))
                self._merge(book, some)
                if self.totals.interactions > self._most_weak:
                    self._evict(book, users)

    def remove(self, held: np.ndarray) -> None:
        edits = held.copy()
        edits["sign"] = -1
        for book, its_edits in self._by_book(edits):
            self._merge(book, its_edits)

    def _by_book(self, edits: np.ndarray) -> list[tuple[Book, np.ndarray]]:
        is_shown = are_of_kinds(edits, [self.kinds.impression])
        if not np.count_nonzero(is_shown):
            return [(self.main, edits)] if len(edits) else []
        return [(self.main, edits[~is_shown]), (self.shown, edits[is_shown])]

    def _evict(self, book: Book, users: np.ndarray) -> None:
        sums = self._users.sums
        if len(users := users[sums["interactions"][users] > self._most_weak]):
            edits = outgrown(book.by_user, np.unique(users), self.kinds.is_weak, self._most_weak)
            np.add.at(sums["waste"], edits["user_slot"], 1)
            self._merge(book, edits)

    def _merge(self, book: Book, edits: np.ndarray) -> None:
        timelines = book.by_user, book.by_item, book.last_holders
        effects = merge(*timelines, self._rules, self._users.sums, self._totals, edits)
        count_effects(effects, self._users.sums, self._items.sums, self._totals, self.units)
        if self._trends:
            if not self._is_loading:
                self._trends.learn(effects, self.main.raters, self.units)
            self.latest.note(effects)
            self._items.note_changed((effects if book is self.main else edits)["item_slot"])
        self.effects.append(effects)


def edits_of(
    users: np.ndarray | int, items: np.ndarray, stamps: np.ndarray, values: np.ndarray
) -> np.ndarray:
    edits = np.empty(len(items), EDIT)
    edits["user_slot"], edits["item_slot"], edits["sign"] = users, items, 1
    edits["stamp"], edits["value"] = stamps, values
    return edits


def are_of_kinds(entries: np.ndarray, numbers: list[int]) -> np.ndarray:
    """Whether each entry, or edit, is an interaction of one of these kinds."""
    own = number_in(entries["value"])
    is_chosen = own == numbers[0] if len(numbers) == 1 else np.isin(own, numbers)
    return (kind_of(entries["stamp"]) == INTERACTION) & is_chosen


def _reserve(lists: Lists, owners: np.ndarray) -> None:
    lists.reserve(owners, np.ones_like(owners))
