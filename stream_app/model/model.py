"""All that is known, in memory. The workers, `evaluate` and `Recommender` run this same code."""

from collections.abc import Collection, Sequence

import numpy as np

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.changes import Changes
from stream_app.contract.kinds import strengths_of
from stream_app.contract.scale import POPULARITY_UNIT
from stream_app.contract.weights import Weights
from stream_app.model import browsing
from stream_app.model.counting import is_known
from stream_app.model.settings import ModelSettings
from stream_app.model.similarity import MEASURES, PAPER, Rows, Standing
from stream_app.model.similarity.measure import Measure
from stream_app.model.similarity.stale import StaleRows
from stream_app.model.similarity.together import Together
from stream_app.model.similarity.urpa import Urpa
from stream_app.model.state import State


class Model:
    """The facts in force, the similarity rows made from them, and the blend's learned `weights`.

    Use it from one thread at a time. Without `keeps_rows` it only computes rows, and skips what lists need.
    """

    def __init__(self, settings: ModelSettings, keeps_rows: bool = True) -> None:
        self.keeps_rows = keeps_rows
        self.state = state = State(settings, for_lists=keeps_rows)
        self.measures: dict[str, Measure] = {
            "together": Together(state),
            "urpa": Urpa(state),
            PAPER: Urpa(state, as_printed=True),
        }
        self.stale = StaleRows({name: self.measures[name].stale for name in MEASURES})
        self.weights = Weights()
        # The log position of the last changes.
        self.changed_at = self._stale_since = 0

    def builder(self, more_kinds: Collection[str] = ()) -> ChangeBuilder:
        """For events that this model is to learn."""
        settings = self.state.settings
        kinds = strengths_of(settings.kinds) | dict.fromkeys(more_kinds)
        return ChangeBuilder(settings.scale, kinds, self.state.lifetimes.attribute_names)

    def apply(self, changes: Changes, position: int = 0) -> None:
        """Merge changes, any number of times, and in any order but that of ties. `position` is the log's."""
        self.changed_at = position
        # An erasure that is owed is part of the change that it follows from, and so are its stale rows.
        if not self.state.visitors.owed:
            self._stale_since = position
        self._note(self.state.learn(changes))

    def advance(self, now: int) -> None:
        """Move the clock, by which items are published and expire."""
        if effects := self.state.advance(now):
            self._note(effects)

    def _note(self, effects: list[np.ndarray]) -> None:
        for measure in self.measures.values():
            measure.stale.note(effects, self._stale_since)

    def counts(self) -> tuple[int, int, int]:
        """Users who have anything in force, known items, and ratings that were not removed."""
        totals = self.state.totals
        return int(totals.users_with_opinions), int(totals.known_items), int(totals.ratings)

    def interaction_count(self) -> int:
        return int(self.state.totals.interactions)

    def popularity(self, slots: np.ndarray | None = None) -> dict[str, int]:
        """Of these items, or all known ones, in the millionths that Redis holds. A retired one has 0."""
        items, unit = self.state.items, POPULARITY_UNIT // int(self.state.units.per_point)
        slots = items.known_slots() if slots is None else slots
        sums = items.sums["popularity"][slots] * unit * ~self.state.lifetimes.is_retired[slots]
        return dict(zip(map(items.ids.__getitem__, slots.tolist()), sums.tolist(), strict=True))

    def history(self, user_id: str, limit: int) -> list[browsing.HistoryEntry]:
        return browsing.history(self.state, user_id, limit)

    def make_room_for(self, item_hashes: Sequence[int] | np.ndarray) -> np.ndarray:
        """Give slots to items that only a stored row names, so that their rows are kept current too."""
        slots = self.state.items.slots_of_hashes(np.ascontiguousarray(item_hashes, np.int64))
        self.state.fit()
        return slots

    def add_items(self, item_ids: list[str]) -> None:
        """The same for items that only a stored popularity names."""
        self.state.items.add(item_ids)
        self.state.fit()

    def compute_rows(self, measure: str, limit: int, small: int | None = None) -> Rows:
        """Recompute up to `limit` stale rows of the owned shards, which then count as clean.

        Those that have drifted far come first. Of the others, it takes no more than `small`.
        """
        chosen = self.measures[measure]
        items = chosen.stale.take_due(limit, limit if small is None else small)
        return Rows(self.state.items.hashes[items].tolist(), chosen.pack(*chosen.compute(items)))

    def standing_of(self, item_hashes: list[int]) -> list[Standing]:
        """What is stored with each of these items' rows."""
        slots = self.make_room_for(item_hashes)
        # Redis keeps no trace of the row of an item that nothing refers to, any more than of a deleted one.
        is_deleted = (
            self.state.lifetimes.is_deleted[slots] | ~is_known(self.state.items.sums[slots])
        ).tolist()
        sums = self.popularity(slots)
        ids = map(self.state.items.ids.__getitem__, slots.tolist())
        return [
            Standing(item_id, sums[item_id], is_gone)
            for item_id, is_gone in zip(ids, is_deleted, strict=True)
        ]

    def put_rows(self, measure: str, rows: Rows) -> None:
        chosen, latest = self.measures[measure], dict(zip(rows.item_hashes, rows.packed, strict=True))
        lengths, links, neighbour_hashes = chosen.unpack(list(latest.values()))
        links["neighbour"] = self.make_room_for(neighbour_hashes)
        chosen.put(self.make_room_for(list(latest)), lengths, links)
