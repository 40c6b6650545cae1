"""What lists are made from, whoever asks."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar

import numpy as np

from stream_app.contract.messages import Query
from stream_app.contract.weights import Weights
from stream_app.model.lists import Lists
from stream_app.model.model import Model
from stream_app.plugins import Registry, Signal
from stream_app.ranking.filtering import Filters
from stream_app.ranking.net import Net
from stream_app.ranking.settings import ACTIVITIES, RankingSettings

Cache = TypeVar("Cache", bound="ItemCache")


class Inputs(NamedTuple):
    """The net's signals, by name. `of_pairs` starts with the `personal` ones, and ends with `of_items`."""

    personal: list[str]
    of_items: list[str]
    of_pairs: list[str]
    of_requests: list[str]

    @classmethod
    def among(cls, signals: Collection[Signal]) -> "Inputs":
        of_requests = [each.name for each in signals if each.per_request]
        of_items = [each.name for each in signals if each.per_item]
        others = [each for each in signals if not (each.per_item or each.per_request)]
        personal = [each.name for each in others if not each.impersonal]
        impersonal = [each.name for each in others if each.impersonal]
        return cls(personal, of_items, personal + impersonal + of_items, of_requests)


class Context:
    """With `refreshes_rows`, the stale rows that a list reads are recomputed first."""

    def __init__(self, model: Model, settings: RankingSettings, registry: Registry) -> None:
        self.model, self.state, self.settings, self.registry = model, model.state, settings, registry
        self.refreshes_rows = False
        self.filters = Filters(self.state)
        # For users who are active, and for those who are away: each signal's weight.
        self.weighted = registry.weighted
        defaults = {name: signal.weight or 0.0 for name, signal in self.weighted.items()}
        self.weights = {each: defaults | dict(getattr(settings.blend, each)) for each in ACTIVITIES}
        self.inputs = Inputs.among(registry.signals.values())
        self._net: tuple[Weights, Net | None] = Weights(), None
        self._caches: dict[type, tuple[Any, int, object]] = {}

    @property
    def slot_count(self) -> int:
        """The length of an array that has a value for each item."""
        return len(self.state.items.hashes)

    @property
    def net(self) -> Net | None:
        """Of the model's learned weights. There is none if they read a signal that is not here."""
        if (weights := self.model.weights) is not self._net[0]:
            self._net = weights, None
            if weights.parameters and weights.parameters.inputs.keys() <= self.registry.signals.keys():
                self._net = weights, Net(weights.parameters, self.inputs.of_pairs, self.inputs.of_requests)
        return self._net[1]

    def net_for(self, query: Query) -> Net | None:
        """The net, while it has earned its place for lists like this one."""
        mode = "never" if query.repeats == "never" else "allow"
        return self.net if mode in self.model.weights.in_use and self.settings.learning.enabled else None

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
