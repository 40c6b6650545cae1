"""What ranking knows of the users who ask. Nothing else in `ranking/` reads a user from the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from stream_app.contract.dating import SECOND
from stream_app.contract.messages import Path, Query
from stream_app.model.arrays import starts_of
from stream_app.model.compiling import compiled, int64
from stream_app.model.counting import is_known, is_poor
from stream_app.model.interactions import number_in, value_of
from stream_app.model.lists import Lists, cells_of
from stream_app.model.state import State
from stream_app.model.timelines import (
    ANY_ROLE,
    INTERACTION,
    IS_ENGAGED,
    IS_UNWANTED,
    SCORES,
    TASTES,
    kind_of,
    time_of,
)
from stream_app.model.units import Units
from stream_app.ranking.pairs import Pairs, joined

# The stamp of a seed. It has no role and no time.
SEED = 0
_VISITOR = -1
_ALL = 2**31
# Nobody wants to be offered again what they have only just seen or bought.
TOO_SOON = 30 * 60 * SECOND
INDIFFERENCE = 0.25


@dataclass
class Opinions:
    """Entries of each request's user, newest first. `ages` counts from 0, and `values` are in units."""

    pairs: Pairs
    stamps: np.ndarray
    values: np.ndarray
    ages: np.ndarray

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, places: np.ndarray) -> "Opinions":
        return Opinions(self.pairs.take(places), self.stamps[places], self.values[places], self.ages[places])


def slots_of(state: State, item_ids: Sequence[Any] | None) -> np.ndarray:
    """Ids that the model has never heard of are left out."""
    slots = np.fromiter(map(state.items.slots.get, item_ids or (), repeat(-1)), np.int64)
    return slots[slots >= 0]


class Profiles:
    """A seed is the newest rating, at the top of the scale, and replaces the user's own opinion of its item.

    With `from_seeds`, the seeds are the only tastes, and there are no interests.
    """

    def __init__(self, state: State, queries: Sequence[Query], from_seeds: bool) -> None:
        self._state, self._queries, self.from_seeds = state, queries, from_seeds
        user_ids: Iterable[Any] = [query.user_id for query in queries]
        self.users = np.fromiter(map(state.users.slots.get, user_ids, repeat(_VISITOR)), np.int64)

    def tastes(self, limit: int = _ALL) -> Opinions:
        """The newest seeds, ratings, likes and items interacted with."""
        return self._newest(0 if self.from_seeds else TASTES, limit, with_seeds=True)

    @cached_property
    def scores(self) -> Opinions:
        """What URPA takes as ratings: seeds, ratings and unwanted marks."""
        return self._newest(SCORES, _ALL, with_seeds=True)

    @cached_property
    def marks(self) -> Opinions:
        """The unwanted marks."""
        return self._newest(IS_UNWANTED, _ALL, with_seeds=False)

    @cached_property
    def has_marks(self) -> bool:
        """Whether anyone in the batch has an unwanted mark."""
        return bool(np.count_nonzero(self._sums["scores"] > self._sums["ratings"]))

    @cached_property
    def own_items(self) -> Pairs:
        """The seeds, and the user's items that `repeats` does not let compete. One may come twice."""
        held = self._read(ANY_ROLE, _ALL)
        own = held.pairs
        if self._repeats.any():
            is_past = time_of(held.stamps) <= self._state.lifetimes.now - TOO_SOON
            own = own.take(
                (~(own.spread(self._repeats) & (held.stamps & IS_ENGAGED != 0) & is_past)).nonzero()[0]
            )
        return joined([self._seeds, own])[0] if self._seeds else own

    @cached_property
    def engaged(self) -> Opinions:
        """The newest interaction with each item that the user has neither rated nor marked."""
        return self._read(IS_ENGAGED, _ALL)

    @cached_property
    def repeatable(self) -> Opinions | None:
        """Every interaction of the users whose `repeats` asks for them, with its strength in hundredths."""
        if not self._repeats.any():
            return None
        done = self._entries(self._state.histories, self._repeats)
        done.values = self._state.kinds.hundredths[number_in(done.values)]
        return done.take(((kind_of(done.stamps) == INTERACTION) & (done.values > 0)).nonzero()[0])

    @cached_property
    def impressions(self) -> Opinions | None:
        shown = self._state.ledger.shown.histories
        return self._entries(shown, np.True_) if len(shown.cells) else None

    @cached_property
    def means(self) -> np.ndarray:
        """Each user's mean rating, in units. With no ratings, it is the middle of the scale."""
        units, counts = self._state.units, self._sums["ratings"]
        means = self._sums["rating_total"] / np.maximum(counts, 1)
        return np.where(counts > 0, means, (units.low + units.high) / 2)

    @property
    def item_counts(self) -> np.ndarray:
        """How many items each user has rated, marked or interacted with."""
        return self._sums["opinions"]

    @property
    def interaction_counts(self) -> np.ndarray:
        return self._sums["interactions"]

    @cached_property
    def interests(self) -> dict[int, list[Path]]:
        """The stated interests of each request that has any, with its user's."""
        users, found = self._state.users, dict[int, list[Path]]()
        for request, (query, user) in enumerate(zip(self._queries, self.users.tolist(), strict=True)):
            if (
                query.interests or user in users.interests or user in users.given_interests
            ) and not self.from_seeds:
                found[request] = sorted({*map(tuple, query.interests or ()), *users.interests_of(user)})
        return found

    def strongest_kind(self, request: int, item: int) -> str:
        """Of the user's interactions with an item."""
        kinds, history = self._state.kinds, self._state.histories.of(self.users[request])
        held = history[(history["other"] == item) & (kind_of(history["stamp"]) == INTERACTION)]
        numbers = np.sort(number_in(held["value"]))
        return kinds.names[numbers[kinds.hundredths[numbers].argmax()]]

    def affinity(self, opinions: Opinions) -> np.ndarray:
        """How strongly a taste draws in similar items: liking − 0.25, or a quarter of a weak interaction's.

        A poor rating draws in nothing.
        """
        units = self._state.units
        liking = (opinions.values - units.low) / units.span
        return np.maximum(liking - INDIFFERENCE, liking / 4) * ~is_poor(
            opinions.stamps, opinions.values, units
        )

    @cached_property
    def _repeats(self) -> np.ndarray:
        return np.array([query.repeats != "never" for query in self._queries])

    @cached_property
    def _sums(self) -> np.ndarray:
        sums, is_user = np.zeros(len(self.users), self._state.users.sums.dtype), self.users != _VISITOR
        sums[is_user] = self._state.users.sums.take(self.users[is_user])
        return sums

    @cached_property
    def _seeds(self) -> Pairs:
        if not any(query.seed_items for query in self._queries):
            return Pairs.none(len(self._queries))
        seeds = Pairs.from_lists([slots_of(self._state, query.seed_items)[::-1] for query in self._queries])
        seeds = seeds.distinct()
        return seeds.take(is_known(self._state.items.sums.take(seeds.items)).nonzero()[0])

    def _newest(self, roles: int, limit: int, with_seeds: bool) -> Opinions:
        limit, seeds = min(limit, self._state.settings.max_history), self._seeds
        if not seeds:
            return self._read(roles, limit)
        own = self._read(roles, limit + int(seeds.lengths.max()))
        own = own.take(own.pairs.places_not_in(seeds))
        seeds = seeds if with_seeds else Pairs.none(len(self._queries))
        pairs, places = joined([seeds, own.pairs])
        stamps = np.concatenate([np.full(len(seeds), SEED), own.stamps])[places]
        values = np.concatenate([np.full(len(seeds), self._state.units.high), own.values])[places]
        ages = pairs.ranks
        return Opinions(pairs, stamps, values, ages).take((ages < limit).nonzero()[0])

    def _entries(self, histories: Lists, is_wanted: Any) -> Opinions:
        """All of some users' entries, oldest first, and with their values as they are held."""
        requests = ((self.users != _VISITOR) & is_wanted).nonzero()[0]
        lengths = np.zeros(len(self.users), np.int64)
        lengths[requests], entries = histories.gather(self.users[requests])
        pairs = Pairs(starts_of(lengths), entries["other"].astype(np.int64))
        return Opinions(pairs, entries["stamp"], entries["value"], pairs.spread(lengths) - 1 - pairs.ranks)

    def _read(self, roles: int, limit: int) -> Opinions:
        histories, units = self._state.histories, self._state.units
        starts, items, stamps, values, ages = _read(
            histories.heads, histories.cells, units, self.users, roles, limit
        )
        return Opinions(Pairs(starts, items), stamps, values, ages)


@compiled
def _read(
    heads: np.ndarray, cells: np.ndarray, units: Units, users: np.ndarray, roles: int, limit: int
) -> tuple[np.ndarray, ...]:
    """The arrays of `Opinions`: each user's newest entries with these roles, up to the limit."""
    most = 0
    for user in users:
        most += min(int64(heads[user].length), limit) if user != _VISITOR else 0
    items, stamps = np.empty(most, np.int64), np.empty(most, np.int64)
    values, ages = np.empty(most, np.int64), np.empty(most, np.int64)
    starts, count = np.empty(len(users) + 1, np.int64), 0
    for request in range(len(users)):
        starts[request] = count
        if users[request] == _VISITOR or not roles:
            continue
        history = cells_of(heads, cells, users[request])
        place, age = len(history), 0
        while place > 0 and age < limit:
            place -= 1
            entry = history[place]
            if entry.stamp & roles:
                items[count], stamps[count], ages[count] = entry.other, entry.stamp, age
                values[count] = value_of(entry.stamp, entry.value, units)
                count, age = count + 1, age + 1
    starts[len(users)] = count
    return starts, items[:count], stamps[:count], values[:count], ages[:count]
