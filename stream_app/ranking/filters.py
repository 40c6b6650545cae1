"""Which items a request may be shown.

Nothing is cleared between requests: an item is barred or chosen by stamping it with the request's turn.
"""

import numpy as np

from stream_app.model.compiler import compiled, first, inline, inner
from stream_app.model.lists import cells
from stream_app.model.masks import at_least
from stream_app.model.native import Native, column
from stream_app.model.shelves import Shelves
from stream_app.ranking.standings import AISLE, Standings


class Filter(Native):
    """The user's own items are hidden, with the stamp `turn`. Others are barred, with `turn + 1`."""

    standings: Standings
    shelves: Shelves
    turn: int
    barred: np.ndarray = column("i8")
    hidden: np.ndarray = column("u4")
    hidden_count: int
    # With candidates, the stamp in `chosen` that they carry; otherwise 0.
    choice: int
    choices_made: int
    chosen: np.ndarray = column("i8")
    closes_shelves: int
    open_shelves: np.ndarray = column("u1")
    is_under: np.ndarray = column("?")

    def fit(self, items: int, shelves: int) -> None:
        self.reserve(items, "barred", "chosen")
        # An item can be hidden twice: as a seed, and from the history.
        self.reserve(2 * items, "hidden")
        self.reserve(shelves + AISLE, "open_shelves", "is_under")


@inline
def next_turn(sieve: Filter) -> None:
    sieve.turn += 2
    sieve.choice = sieve.closes_shelves = sieve.hidden_count = 0


@inline
def hide(sieve: Filter, item: int) -> None:
    sieve.barred[item] = sieve.turn
    sieve.hidden[sieve.hidden_count] = item
    sieve.hidden_count += 1


@inline
def hidden_items(sieve: Filter) -> np.ndarray:
    return first(sieve.hidden, sieve.hidden_count)


@inline
def is_hidden(sieve: Filter, item: int) -> bool:
    return sieve.barred[item] == sieve.turn


@inline
def bar(sieve: Filter, item: int) -> None:
    if sieve.barred[item] < sieve.turn:
        sieve.barred[item] = sieve.turn + 1


@inline
def is_open(sieve: Filter, shelf: int) -> bool:
    return not sieve.closes_shelves or sieve.open_shelves[shelf]


@inline
def open_in(sieve: Filter, aisle: int) -> int:
    """A mask of the aisle's open shelves."""
    return at_least(sieve.open_shelves, aisle * AISLE, 1) if sieve.closes_shelves else -1


@inline
def is_eligible(sieve: Filter, item: int) -> bool:
    state = sieve.standings.items[item]
    return (
        state.rarity > 0
        and sieve.barred[item] < sieve.turn
        and (sieve.choice == 0 or sieve.chosen[item] == sieve.choice)
        and is_open(sieve, state.shelf)
    )


@compiled
def exclude(sieve: Filter, items: np.ndarray) -> None:
    for item in items:
        bar(sieve, item)


@compiled
def keep_candidates(sieve: Filter, items: np.ndarray) -> None:
    choose_only(sieve, items)


@inner
def choose_only(sieve: Filter, items: np.ndarray) -> None:
    """This opens the shelves of the chosen items, so it goes before `keep_shelves`."""
    sieve.choices_made += 1
    sieve.choice, sieve.closes_shelves = sieve.choices_made, 1
    open_shelves = sieve.open_shelves
    for shelf in range(sieve.shelves.count):
        open_shelves[shelf] = False
    for item in items:
        sieve.chosen[item] = sieve.choice
        open_shelves[sieve.shelves.of_item[item]] = True


@compiled
def keep_shelves(sieve: Filter, nodes: np.ndarray, under: bool) -> None:
    """Keep the shelves that are under one of the nodes or, with `under` false, those that are not."""
    is_under, open_shelves, were_all_open = sieve.is_under, sieve.open_shelves, not sieve.closes_shelves
    for node in nodes:
        for posting in cells(sieve.shelves.under, node):
            is_under[posting.shelf] = True
    for shelf in range(sieve.shelves.count):
        open_shelves[shelf] = (were_all_open | open_shelves[shelf]) & (is_under[shelf] == under)
        is_under[shelf] = False
    sieve.closes_shelves = 1
