"""From a query to a list."""

from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from stream_app.messages import Path, Recommendation
from stream_app.model.model import Model
from stream_app.model.native import direct
from stream_app.model.similarity import PAPER
from stream_app.query import Query
from stream_app.ranking import filters
from stream_app.ranking.algorithms import Algorithms
from stream_app.ranking.listing import READS_MARKS, READS_SCORES, READS_TASTES, VISITOR, Listing, begin
from stream_app.ranking.settings import RankingSettings
from stream_app.ranking.sources import any_stale

# Finishes a list that has been begun, and returns the whole of it from the query's offset on.
Algorithm = Callable[[Query, int], list[Recommendation]]


class Ranker:
    """Reads the model as it stands, so a list reflects every change applied before it.

    With `refreshes_rows`, the stale rows that a list reads are recomputed first.
    """

    def __init__(self, model: Model, settings: RankingSettings) -> None:
        self.refreshes_rows = False
        self._model = model
        self._listing = Listing(model, settings)
        self._steps = steps = Algorithms(self._listing, settings)
        self._fitted_at = -1
        self._layout = (-1, -1, -1)
        window = settings.max_history
        recent = min(settings.blend.recent, window)
        # Each algorithm, what it reads of a user, and how many of their tastes.
        self._algorithms: dict[str, tuple[Algorithm, int, int]] = {
            "blend": (steps.blend, READS_TASTES | READS_MARKS, recent),
            "similar": (steps.blend, READS_MARKS, recent),
            "popcs": (steps.popcs, READS_TASTES | READS_MARKS, window),
            "urpa": (steps.urpa, READS_TASTES | READS_SCORES | READS_MARKS, window),
            PAPER: (steps.urpa_as_printed, READS_TASTES | READS_SCORES, window),
            "popular": (steps.chart, READS_TASTES, 1),
            "trending": (steps.chart, READS_TASTES, 1),
        }

    def rank(self, query: Query) -> list[Recommendation]:
        algorithm, listing = self._algorithms[query.algorithm][0], self._listing
        wanted = query.offset + query.n
        interests = self._begin(query, wanted)
        if not interests or listing.tastes.count:
            return algorithm(query, query.offset)
        # Where interests are all that is known of a user's taste, the items under them come first.
        self._keep_shelves(interests, under=True)
        items = algorithm(query, query.offset)
        if (found := listing.count) < wanted:
            self._begin(query, wanted - found)
            self._keep_shelves(interests, under=False)
            items += algorithm(query, max(0, query.offset - found))
        return items

    def signals(self, query: Query) -> tuple[list[str], np.ndarray, str]:
        """The blend's first `n` items, a row of SIGNALS for each, and which weights apply to them."""
        self._begin(query, query.n)
        return self._steps.signals()

    def _begin(self, query: Query, wanted: int) -> Sequence[Path]:
        """Read the user and set the filters. Returns the interests that count."""
        model, listing = self._model, self._listing
        if self._fitted_at != model.revision:
            self._fit()
        _, reads, depth = self._algorithms[query.algorithm]
        user = model.users.slots.get(query.user_id or "", VISITOR)
        if query.seed_items or len(listing.seeds):
            listing.seeds = self._slots(query.seed_items)
        may_be_stale = direct(begin)(listing, user, reads, depth, wanted)
        interests: Sequence[Path] = ()
        if (query.interests or user in model.users.interests) and reads & READS_TASTES:
            interests = [*query.interests, *model.users.interests_of(user)]
        if interests or listing.interests.paths:
            listing.interests.state(interests, model.items.shelves)
        if query.exclude:
            filters.exclude(listing.sieve, self._slots(query.exclude))
        if query.candidates is not None:
            filters.keep_candidates(listing.sieve, self._slots(query.candidates))
        if query.categories:
            self._keep_shelves(query.categories, under=True)
        if self.refreshes_rows and (may_be_stale or query.algorithm == PAPER):
            self._refresh_rows(query.algorithm)
        return interests

    def _fit(self) -> None:
        shelves, self._fitted_at = self._model.items.shelves, self._model.revision
        layout = len(self._model.items.hashes), len(shelves.items.heads), len(shelves.node_paths)
        if layout != self._layout:
            items, shelf_count, nodes = self._layout = layout
            self._listing.fit(items, shelf_count, nodes)
            self._steps.fit(items, shelf_count, nodes)

    def _slots(self, item_ids: Sequence[str]) -> np.ndarray:
        slots = np.fromiter(map(self._model.items.slots.get, item_ids, repeat(-1)), np.int32, len(item_ids))
        return slots[slots >= 0]

    def _keep_shelves(self, paths: Sequence[Path], under: bool) -> None:
        nodes = self._model.items.shelves.nodes
        named = np.array([nodes[path] for path in paths if path in nodes], np.int32)
        filters.keep_shelves(self._listing.sieve, named, under)

    def _refresh_rows(self, algorithm: str) -> None:
        model, listing = self._model, self._listing
        read = [(model.together, listing.marks), (model.urpa, listing.marks)] if listing.marks.count else []
        if algorithm in ("blend", "similar"):
            read.append((model.together, listing.tastes))
        elif algorithm == "urpa":
            read.append((model.urpa, listing.scores))
        elif algorithm == PAPER:
            model.paper.refresh_all(model)
        for measure, sources in read:
            if any_stale(measure.stale, sources):
                measure.refresh(model, sources.read()["item"].copy())
