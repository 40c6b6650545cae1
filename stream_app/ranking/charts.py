"""`popular` and `trending`: the same order for everyone."""

import numpy as np

from stream_app.model.best import could_enter
from stream_app.model.compiler import compiled, inline, inner
from stream_app.model.lists import cells
from stream_app.model.masks import pop_lowest
from stream_app.model.trends import SHORT
from stream_app.ranking.filters import is_eligible, open_in
from stream_app.ranking.listing import Listing, end_round, propose, start_round
from stream_app.ranking.standings import AISLE, Standing, aisle_count, stocked_shelves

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
    best, popularity = listing.best, listing.standings.popularity
    start_round(listing)
    for aisle in range(aisle_count(listing.model.items.shelves)):
        if could_enter(
            best, _score(standing.aisle_peaks[aisle], origin, floor), popularity.aisle_peaks[aisle]
        ):
            mask = stocked_shelves(standing, aisle, -np.inf) & open_in(listing.sieve, aisle)
            while mask:
                place, mask = pop_lowest(mask)
                _propose_shelf(listing, standing, aisle * AISLE + place, origin, floor)
    end_round(listing)


@inline
def _propose_shelf(listing: Listing, standing: Standing, shelf: int, origin: float, floor: float) -> None:
    best, most_popular = listing.best, listing.standings.popularity.peaks[shelf]
    if could_enter(best, _score(standing.peaks[shelf], origin, floor), most_popular):
        for item in cells(listing.model.items.shelves.items, shelf):
            score = _score(standing.values[item], origin, floor)
            if score >= best.bar and is_eligible(listing.sieve, item):
                propose(listing, best, item, score)
