"""What lists are made from, whoever asks."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import numpy as np

from stream_app.model.lists import Lists
from stream_app.model.model import Model
from stream_app.plugins import Registry
from stream_app.ranking.filtering import Filters
from stream_app.ranking.settings import ACTIVITIES, RankingSettings

Cache = TypeVar("Cache", bound="ItemCache")


class Context:
    """With `refreshes_rows`, the stale rows that a list reads are recomputed first."""

    def __init__(self, model: Model, settings: RankingSettings, registry: Registry) -> None:
        self.model, self.state, self.settings, self.registry = model, model.state, settings, registry
        self.refreshes_rows = False
        self.filters = Filters(self.state)
        # For users who are active, and for those who are away: each signal's weight.
        defaults = {name: signal.weight for name, signal in registry.signals.items()}
        self.weights = {each: defaults | dict(getattr(settings.blend, each)) for each in ACTIVITIES}
        self._caches: dict[type, tuple[Any, int, object]] = {}

    @property
    def slot_count(self) -> int:
        """The length of an array that has a value for each item."""
        return len(self.state.items.hashes)

    def rows(self, measure: str, items: np.ndarray) -> Lists:
        """A measure's rows, of which those of these items are about to be read."""
        if self.refreshes_rows:
            self.model.measures[measure].refresh(items)
        return self.model.measures[measure].rows

    def current(self, kind: type[Cache]) -> Cache:
        """The cache of this kind, brought up to date with the model."""
        cache, version, basis = self._caches.get(kind) or (kind(), -1, None)
        if version != self.state.items.version:
            new_basis = cache.basis(self)
            cache.update(self, self.state.items.changed_since(version if new_basis == basis else -1))
            self._caches[kind] = cache, self.state.items.version, new_basis
        return cache


class ItemCache(ABC):
    """Values that are kept for each item, so that an event costs only its own item's."""

    @abstractmethod
    def update(self, context: Context, items: np.ndarray) -> None:
        """Work out these items' values again. They are all of the slots whenever there are new ones."""

    def basis(self, context: Context) -> object:
        """Whatever else the values depend on. When it changes, all of them are worked out again."""
        return None
