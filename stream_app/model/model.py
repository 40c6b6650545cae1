"""All that is known, in memory. The workers, `evaluate` and `Recommender` run this same code."""

from collections.abc import Sequence

import numpy as np

from stream_app.contract.changes import Changes
from stream_app.contract.scale import POPULARITY_UNIT
from stream_app.model import browsing
from stream_app.model.settings import ModelSettings
from stream_app.model.similarity import MEASURES, PAPER, Rows
from stream_app.model.similarity.measure import Measure
from stream_app.model.similarity.stale import StaleRows
from stream_app.model.similarity.together import Together
from stream_app.model.similarity.urpa import Urpa
from stream_app.model.state import State


class Model:
    """The facts in force, and the similarity rows made from them. Use it from one thread at a time.

    Without `keeps_rows` it only computes rows, and skips what lists need.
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

    def apply(self, changes: Changes, position: int = 0) -> None:
        """Merge changes, any number of times, and in any order but that of ties. `position` is the log's."""
        effects = self.state.learn(changes)
        for measure in self.measures.values():
            measure.stale.note(effects, position)

    def counts(self) -> tuple[int, int, int]:
        """Users who have a rating or a mark in force, known items, and ratings that were not removed."""
        totals = self.state.totals
        return int(totals.users_with_opinions), int(totals.known_items), int(totals.ratings)

    def popularity(self) -> dict[str, int]:
        """Each known item's sum of ratings, in the millionths that Redis holds."""
        items, unit = self.state.items, POPULARITY_UNIT // int(self.state.units.per_point)
        sums = items.sums["popularity"]
        return {items.ids[slot]: sums.item(slot) * unit for slot in items.known_slots().tolist()}

    def history(self, user_id: str, limit: int) -> list[browsing.HistoryEntry]:
        return browsing.history(self.state, user_id, limit)

    def make_room_for(self, item_hashes: Sequence[int] | np.ndarray) -> np.ndarray:
        """Give slots to items that only a stored row names, so that their rows are kept current too."""
        slots = self.state.items.slots_of_hashes(np.ascontiguousarray(item_hashes, np.int64))
        self.state.fit()
        return slots

    def compute_rows(self, measure: str, limit: int) -> Rows:
        """Recompute up to `limit` stale rows of the owned shards, which then count as clean."""
        chosen = self.measures[measure]
        items = chosen.stale.take_oldest(limit)
        return Rows(self.state.items.hashes[items].tolist(), chosen.pack(*chosen.compute(items)))

    def put_rows(self, measure: str, rows: Rows) -> None:
        chosen, latest = self.measures[measure], dict(zip(rows.item_hashes, rows.packed, strict=True))
        lengths, links, neighbour_hashes = chosen.unpack(list(latest.values()))
        links["neighbour"] = self.make_room_for(neighbour_hashes)
        chosen.put(self.make_room_for(list(latest)), lengths, links)
