"""Each algorithm's steps, from a list that has been begun to its recommendations."""

from math import isnan

import numpy as np

from stream_app.messages import Reason, Recommendation
from stream_app.model.native import direct
from stream_app.query import Query
from stream_app.ranking import reasons, urpa
from stream_app.ranking.blend import Blend, fill_signals, rank_blend
from stream_app.ranking.charts import rank_popular, rank_trending
from stream_app.ranking.listing import Listing
from stream_app.ranking.popcs import PopCs, prepare_popcs, rank_popcs
from stream_app.ranking.settings import SIGNALS, RankingSettings


class Algorithms:
    """Each fills the listing, and returns what it holds from the place `start` on."""

    def __init__(self, listing: Listing, settings: RankingSettings) -> None:
        self._listing, self._model = listing, listing.model
        self._blend, self._popcs = Blend(settings), PopCs(settings)
        self._predictor = urpa.Predictor(settings)
        self._paper_version = 0
        self._ids, self._titles = self._model.items.ids, self._model.items.titles
        # Single numbers come out of a memory view faster than out of an array.
        self._items, self._scores = listing.items.data, listing.item_scores.data

    def fit(self, items: int, shelves: int, nodes: int) -> None:
        self._blend.fit(items, shelves, nodes)
        self._popcs.fit(shelves, nodes)
        self._predictor.fit(items)

    def signals(self) -> tuple[list[str], np.ndarray, str]:
        direct(rank_blend)(self._blend, self._listing, True)
        matrix = np.empty((self._listing.count, len(SIGNALS)))
        fill_signals(self._blend, self._listing, matrix)
        item_ids = [item.item_id for item in self._read("blend", 0)]
        return item_ids, matrix, "active" if self._blend.is_active else "away"

    def blend(self, query: Query, start: int) -> list[Recommendation]:
        with_prior = query.algorithm == "blend"
        direct(rank_blend)(self._blend, self._listing, with_prior)
        items = self._read(query.algorithm, start)
        if query.explain:
            _explain(items, reasons.explain_blend(self._blend, self._listing, with_prior)[start:])
        return items

    def chart(self, query: Query, start: int) -> list[Recommendation]:
        is_popular = query.algorithm == "popular"
        (rank_popular if is_popular else rank_trending)(self._listing)
        items = self._read(query.algorithm, start)
        if query.explain:
            _explain(
                items, [[Reason("popular" if is_popular or not item.score else "trending")] for item in items]
            )
        return items

    def popcs(self, query: Query, start: int) -> list[Recommendation]:
        prepare_popcs(self._popcs, self._listing)
        rank_popcs(self._popcs, self._listing)
        items = self._read("popcs", start)
        if query.explain:
            _explain(items, reasons.explain_popcs(self._popcs, self._listing)[start:])
        return items

    def urpa(self, query: Query, start: int) -> list[Recommendation]:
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

    def urpa_as_printed(self, query: Query, start: int) -> list[Recommendation]:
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
        ids, titles, items, scores = self._ids, self._titles, self._items, self._scores
        return [
            Recommendation(ids[item := items[place]], scores[place], source, titles[item])
            for place in range(start, self._listing.count)
        ]


def _explain(items: list[Recommendation], because: list[list[Reason]]) -> None:
    for item, its_reasons in zip(items, because, strict=True):
        item.because = its_reasons
