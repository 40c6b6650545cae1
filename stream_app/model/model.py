"""All that is known, in memory. The workers, `evaluate` and `Recommender` run this same code."""

import weakref
from collections.abc import Sequence
from itertools import chain

import numpy as np

from stream_app.changes import Changes, Opinions
from stream_app.model import browsing
from stream_app.model.items import Items
from stream_app.model.learning import learn
from stream_app.model.lists import assign
from stream_app.model.native import Native
from stream_app.model.settings import ModelSettings
from stream_app.model.similarity import MEASURES, PAPER, Rows
from stream_app.model.similarity.measure import Measure
from stream_app.model.similarity.stale import StaleRows
from stream_app.model.similarity.together import Together
from stream_app.model.similarity.urpa import Urpa
from stream_app.model.timelines import Timelines
from stream_app.model.trends import Trends
from stream_app.model.users import Users
from stream_app.model.values import Units
from stream_app.scale import POPULARITY_UNIT

_NO_SLOTS = np.empty(0, np.int32)


class Model(Native):
    """Without `keeps_rows` it only computes rows, and skips what lists need. Use it from one thread."""

    units: Units
    users: Users
    items: Items
    histories: Timelines
    raters: Timelines
    trends: Trends
    together: Together
    urpa: Urpa
    paper: Urpa
    keeps_rows: int
    position: int
    ratings: int
    active_users: int
    # The sum of liking over all ratings and likes in force, in units.
    liking: int
    # Ratings and unwanted marks in force, which URPA counts alike, and the users and items that have any.
    scores: int
    scoring_users: int
    scored_items: int

    def __init__(self, settings: ModelSettings, keeps_rows: bool = True) -> None:
        super().__init__(
            units=Units(settings.scale),
            users=Users(),
            items=Items(for_lists=keeps_rows),
            histories=Timelines(window=settings.max_history),
            raters=Timelines(window=settings.max_raters),
            trends=Trends(settings.trend),
            together=Together(settings.together),
            urpa=Urpa(settings.urpa),
            paper=Urpa(settings.urpa, as_printed=True),
            keeps_rows=keeps_rows,
        )
        self.measures: dict[str, Measure] = {"together": self.together, "urpa": self.urpa, PAPER: self.paper}
        # Without a cycle, a model that is replaced gives its memory back at once.
        self.stale = StaleRows(weakref.proxy(self), {name: self.measures[name].stale for name in MEASURES})
        # Goes up whenever items, shelves or categories may have been added.
        self.revision = 0
        self._capacity = (0, 0)

    def apply(self, changes: Changes, position: int = 0) -> None:
        """Merge changes, any number of times, and in any order but that of ties. `position` is the log's."""
        self.position = position
        users, items = self.users, self.items
        erased = np.array(users.erase(changes.erasures), np.int32) if changes.erasures else _NO_SLOTS
        if changes.facts:
            items.meet([fact.subject_id for fact in changes.facts if fact.field != "interests"])
            for fact in changes.facts:
                (users if fact.field == "interests" else items).describe(fact)
            self._fit()
        columns = self._columns(changes.opinions)
        learn(self, erased, columns, np.fromiter(changes.opinions.values, np.float64, len(columns) // 4))
        while users.erased:
            slot = users.erased.pop()
            if not self.histories.heads[slot]["length"] and slot not in users.interests:
                users.release(slot)

    def counts(self) -> tuple[int, int, int]:
        """Users who have a rating or a mark in force, known items, and ratings that were not removed."""
        return self.active_users, self.items.known, self.ratings

    def popularity(self) -> dict[str, int]:
        """Each known item's sum of ratings, in the millionths that Redis holds."""
        sums, unit = self.items.sums["popularity"], POPULARITY_UNIT // int(self.units.per_point)
        return {self.items.ids[slot]: sums.item(slot) * unit for slot in self.items.known_slots().tolist()}

    def meet(self, item_hashes: Sequence[int] | np.ndarray) -> np.ndarray:
        """Make room for items that only a stored row names, so that their rows are kept current too."""
        slots = self.items.slots_of_hashes(np.asarray(item_hashes, np.int64))
        self._fit()
        return slots

    def compute_rows(self, measure: str, limit: int) -> Rows:
        """Recompute up to `limit` stale rows of the owned shards, which then count as clean."""
        chosen = self.measures[measure]
        items = chosen.stale.take(self, limit)
        hashes = self.items.hashes
        return Rows(hashes[items].tolist(), chosen.pack(hashes, *chosen.compute(self, items)))

    def put_rows(self, measure: str, rows: Rows) -> None:
        chosen = self.measures[measure]
        lengths, links, neighbour_hashes = chosen.unpack(rows.packed)
        links["item"] = self.meet(neighbour_hashes)
        assign(chosen.rows, self.meet(rows.item_hashes), lengths, links)

    history = browsing.history

    def _columns(self, opinions: Opinions) -> np.ndarray:
        """The users' slots, the items' slots, the times and the kinds, end to end."""
        user_slots = self._slots(self.users, opinions.user_ids)
        item_slots = self._slots(self.items, opinions.item_ids)
        cells = chain(user_slots, item_slots, opinions.times, opinions.kinds)
        return np.fromiter(cells, np.int64, 4 * len(user_slots))

    def _slots(self, register: Users | Items, ids: list[str]) -> list[int]:
        try:
            return list(map(register.slots.__getitem__, ids))
        except KeyError:
            register.meet(ids)
            self._fit()
            return list(map(register.slots.__getitem__, ids))

    def _fit(self) -> None:
        """Lengthen every column to match the users' and the items' own."""
        self.revision += 1
        user_hashes, item_hashes = self.users.hashes, self.items.hashes
        if self._capacity != (len(user_hashes), len(item_hashes)):
            users, items = self._capacity = len(user_hashes), len(item_hashes)
            self.histories.reserve(users, "heads")
            self.raters.reserve(items, "heads")
            self.histories.owner_hashes = self.raters.other_hashes = user_hashes
            self.histories.other_hashes = self.raters.owner_hashes = item_hashes
            self.trends.fit(items)
            for measure in self.measures.values():
                measure.fit(users, items)
