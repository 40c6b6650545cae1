"""From a query to a list."""

from collections.abc import Callable, Sequence
from itertools import repeat
from math import isnan

import numpy as np

from stream_app.messages import Path, Reason, Recommendation
from stream_app.model.model import Model
from stream_app.model.similarity import PAPER
from stream_app.query import Query
from stream_app.ranking import filters, reasons, urpa
from stream_app.ranking.blend import Blend, fill_signals, rank_blend
from stream_app.ranking.charts import rank_popular, rank_trending
from stream_app.ranking.listing import READS_MARKS, READS_SCORES, READS_TASTES, VISITOR, Listing, begin
from stream_app.ranking.popcs import PopCs, prepare_popcs, rank_popcs
from stream_app.ranking.settings import SIGNALS, RankingSettings
from stream_app.ranking.sources import any_stale

_NO_ITEMS = np.empty(0, np.int32)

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
        self._blend, self._popcs = Blend(settings), PopCs(settings)
        self._predictor = urpa.Predictor(settings)
        self._layout = (-1, -1, -1)
        self._paper_version = 0
        window = settings.max_history
        recent = min(settings.blend.recent, window)
        # Each algorithm, what it reads of a user, and how many of their tastes.
        self._algorithms: dict[str, tuple[Algorithm, int, int]] = {
            "blend": (self._list_blend, READS_TASTES | READS_MARKS, recent),
            "similar": (self._list_blend, READS_MARKS, recent),
            "popcs": (self._list_popcs, READS_TASTES | READS_MARKS, window),
            "urpa": (self._list_urpa, READS_TASTES | READS_SCORES | READS_MARKS, window),
            PAPER: (self._list_as_printed, READS_TASTES | READS_SCORES, window),
            "popular": (self._list_chart, READS_TASTES, 1),
            "trending": (self._list_chart, READS_TASTES, 1),
        }

    def rank(self, query: Query) -> list[Recommendation]:
        algorithm, listing, wanted = (
            self._algorithms[query.algorithm][0],
            self._listing,
            query.offset + query.n,
        )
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
        rank_blend(self._blend, self._listing, True)
        matrix = np.empty((self._listing.count, len(SIGNALS)))
        fill_signals(self._blend, self._listing, matrix)
        item_ids = [self._model.items.ids[item] for item in self._listing.items[: len(matrix)].tolist()]
        return item_ids, matrix, "active" if self._blend.is_active else "away"

    def _begin(self, query: Query, wanted: int) -> Sequence[Path]:
        """Read the user and set the filters. Returns the interests that count."""
        model, listing = self._model, self._listing
        self._fit()
        _, reads, depth = self._algorithms[query.algorithm]
        user = model.users.slots.get(query.user_id or "", VISITOR)
        seeds = self._slots(query.seed_items) if query.seed_items else _NO_ITEMS
        begin(listing, user, seeds, reads, depth, wanted)
        interests = [*query.interests, *model.users.interests_of(user)] if reads & READS_TASTES else []
        if interests or listing.interests.paths:
            listing.interests.state(interests, model.items.shelves)
        if query.exclude:
            filters.exclude(listing.sieve, self._slots(query.exclude))
        if query.candidates is not None:
            filters.keep_candidates(listing.sieve, self._slots(query.candidates))
        if query.categories:
            self._keep_shelves(query.categories, under=True)
        if self.refreshes_rows:
            self._refresh_rows(query.algorithm)
        return interests

    def _fit(self) -> None:
        shelves = self._model.items.shelves
        layout = len(self._model.items.hashes), len(shelves.items.heads), len(shelves.node_paths)
        if layout != self._layout:
            items, shelf_count, nodes = self._layout = layout
            self._listing.fit(items, shelf_count, nodes)
            self._blend.fit(items, shelf_count, nodes)
            self._popcs.fit(shelf_count, nodes)
            self._predictor.fit(items)

    def _slots(self, item_ids: Sequence[str]) -> np.ndarray:
        slots = np.fromiter(map(self._model.items.slots.get, item_ids, repeat(-1)), np.int32, len(item_ids))
        return slots[slots >= 0]

    def _keep_shelves(self, paths: Sequence[Path], under: bool) -> None:
        shelves = self._model.items.shelves
        is_named = np.zeros(len(shelves.node_paths), bool)
        is_named[[shelves.nodes[path] for path in paths if path in shelves.nodes]] = True
        filters.keep_shelves(self._listing.sieve, is_named, under)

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

    def _list_blend(self, query: Query, start: int) -> list[Recommendation]:
        with_prior = query.algorithm == "blend"
        rank_blend(self._blend, self._listing, with_prior)
        items = self._read(query.algorithm, start)
        if query.explain:
            _explain(items, reasons.explain_blend(self._blend, self._listing, with_prior)[start:])
        return items

    def _list_chart(self, query: Query, start: int) -> list[Recommendation]:
        is_popular = query.algorithm == "popular"
        (rank_popular if is_popular else rank_trending)(self._listing)
        items = self._read(query.algorithm, start)
        if query.explain:
            _explain(
                items, [[Reason("popular" if is_popular or not item.score else "trending")] for item in items]
            )
        return items

    def _list_popcs(self, query: Query, start: int) -> list[Recommendation]:
        prepare_popcs(self._popcs, self._listing)
        rank_popcs(self._popcs, self._listing)
        items = self._read("popcs", start)
        if query.explain:
            _explain(items, reasons.explain_popcs(self._popcs, self._listing)[start:])
        return items

    def _list_urpa(self, query: Query, start: int) -> list[Recommendation]:
        listing = self._listing
        urpa.rank_urpa(self._predictor, listing)
        own = listing.count
        if own < listing.wanted:
            prepare_popcs(self._popcs, listing)
            rank_popcs(self._popcs, listing)
            if listing.count < listing.wanted:
                urpa.keep_only_below_mean(self._predictor, listing)
                rank_popcs(self._popcs, listing)
        return self._read_predicted(query, start, own)

    def _list_as_printed(self, query: Query, start: int) -> list[Recommendation]:
        if self._paper_version != self._model.paper.version:
            self._paper_version = self._model.paper.version
            urpa.turn_rows_round(self._predictor, self._model)
        urpa.rank_as_printed(self._predictor, self._listing)
        return self._read_predicted(query, start, self._listing.count)

    def _read_predicted(self, query: Query, start: int, own: int) -> list[Recommendation]:
        """The first `own` items of the list are URPA's, and PopCs filled the rest."""
        listing = self._listing
        ratings = np.empty(listing.count)
        urpa.predict(self._predictor, listing, ratings)
        items = self._read(query.algorithm, start)
        for item, rating in zip(items, ratings[start:].tolist(), strict=True):
            item.predicted_rating = None if isnan(rating) else rating
        for item in items[max(0, own - start) :]:
            item.source = "popcs"
        if query.explain:
            because = reasons.explain_urpa(self._predictor, listing)[:own]
            if own < listing.count:
                because += reasons.explain_popcs(self._popcs, listing)[own:]
            _explain(items, because[start:])
        return items

    def _read(self, source: str, start: int) -> list[Recommendation]:
        listing, ids, titles = self._listing, self._model.items.ids, self._model.items.titles
        end = listing.count
        return [
            Recommendation(ids[item], score, source, titles[item])
            for item, score in zip(listing.items[start:end].tolist(), listing.item_scores[start:end].tolist())  # noqa: B905
        ]


def _explain(items: list[Recommendation], because: list[list[Reason]]) -> None:
    for item, its_reasons in zip(items, because, strict=True):
        item.because = its_reasons
