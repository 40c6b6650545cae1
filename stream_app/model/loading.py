"""Filling a new model with all that is stored, faster than `Model.apply` alone would.

Stored events come user by user. So only the histories are written as they come, and what is kept by item is
made from those at the end, in one pass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_app.contract.changes import Changes, Opinions
from stream_app.model.arrays import grown
from stream_app.model.interactions import Times
from stream_app.model.lists import Lists
from stream_app.model.model import Model
from stream_app.model.similarity import MEASURES


class Coded(NamedTuple):
    """Texts, as their numbers in the order of first use. `new` are those that no earlier page has used."""

    codes: np.ndarray
    new: list[str]


class InteractionPage(NamedTuple):
    """So many interactions of each user, end to end."""

    user_ids: list[str]
    counts: np.ndarray
    times: Times
    kinds: Coded
    items: Coded


class Loader:
    """The model gives no lists or rows until `finish` has been called."""

    def __init__(self, model: Model, position: int) -> None:
        self._model, self._position = model, position
        state = model.state
        self._kinds = _Meanings(lambda names: np.fromiter(map(state.kinds.number_of, names), np.int64))
        self._items = _Meanings(lambda item_ids: state.slots(state.items, item_ids))
        state.ledger.begin_load()
        for rows in self._kept_rows():
            rows.begin_filling()

    def add(self, page: Changes | InteractionPage) -> None:
        if isinstance(page, InteractionPage):
            state = self._model.state
            users = state.slots(state.users, page.user_ids).repeat(page.counts)
            state.add_interactions(users, self._items.of(page.items), self._kinds.of(page.kinds), page.times)
            # What follows any change is still to be done.
            page = Changes(Opinions())
        self._model.apply(page, self._position)

    def finish(self) -> None:
        self._model.state.ledger.end_load()
        for rows in self._kept_rows():
            rows.end_filling()

    def _kept_rows(self) -> list[Lists]:
        return [self._model.measures[name].rows for name in MEASURES if self._model.keeps_rows]


class _Meanings:
    """The model's own number for each code."""

    def __init__(self, look_up: Callable[[list[str]], np.ndarray]) -> None:
        self._look_up, self._numbers, self._count = look_up, np.zeros(0, np.int32), 0

    def of(self, coded: Coded) -> np.ndarray:
        known, self._count = self._count, self._count + len(coded.new)
        self._numbers = grown(self._numbers, self._count)
        self._numbers[known : self._count] = self._look_up(coded.new)
        return self._numbers.take(coded.codes)
