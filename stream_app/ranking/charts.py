"""`popular` and `trending`: the same order for everyone."""

import numpy as np

from stream_app.model.best import could_enter
from stream_app.model.compiler import compiled, inline, inner
from stream_app.model.lists import cells
from stream_app.model.trends import SHORT
from stream_app.ranking.filters import is_eligible, is_open
from stream_app.ranking.listing import Listing, end_round, propose, start_round
from stream_app.ranking.standings import Standing

# A trend that has halved this often counts as none, and popularity decides.
_FADED = -1000.0


@compiled
def rank_popular(listing: Listing) -> None:
    _rank_by(listing, listing.standings.popularity, 0.0, -np.inf)


@compiled
def rank_trending(listing: Listing) -> None:
    standings = listing.standings
    now = standings.newest.top / listing.model.trends.half_lives[SHORT]
    _rank_by(listing, standings.short_trend, now, _FADED)
    for place in range(listing.count):
        log2_trend = listing.item_scores[place]
        listing.item_scores[place] = np.exp2(log2_trend) if log2_trend > _FADED else 0.0


@inline
def _score(value: float, origin: float, floor: float) -> float:
    return max(floor, np.rint((value - origin) * 1e6) / 1e6)


@inner
def _rank_by(listing: Listing, standing: Standing, origin: float, floor: float) -> None:
    shelves, best, most_popular = (
        listing.model.items.shelves,
        listing.best,
        listing.standings.popularity.peaks,
    )
    start_round(listing)
    for shelf in range(shelves.count):
        peak = _score(standing.peaks[shelf], origin, floor)
        if could_enter(best, peak, most_popular[shelf]) and is_open(listing.sieve, shelf):
            for item in cells(shelves.items, shelf):
                score = _score(standing.values[item], origin, floor)
                if score >= best.bar and is_eligible(listing.sieve, item):
                    propose(listing, best, item, score)
    end_round(listing)
