"""PopCs (Algorithm 2 of its paper): popularity mixed with the similarity of concepts.

    (4.5)  cs(u, b) = cosine of the concept vectors of u and b
    (4.6)     score = alpha · npop(b) + (1 − alpha) · cs(u, b)

Only the `neighbours` eligible items with the highest cs are scored. A longer list goes on with the next ones.
"""

import numpy as np

from stream_app.messages import MAX_DEPTH
from stream_app.model.best import Best, could_enter, in_order, restart
from stream_app.model.compiler import compiled, first, inline, inner
from stream_app.model.lists import cells, members
from stream_app.model.native import Native, column
from stream_app.ranking.filters import is_eligible, is_open
from stream_app.ranking.listing import Listing, end_round, propose, rounded, start_round
from stream_app.ranking.penalty import row_penalty, shelf_penalty, spread
from stream_app.ranking.settings import RankingSettings
from stream_app.ranking.sources import listed, pull
from stream_app.ranking.standings import normalised_popularity
from stream_app.ranking.vectors import Vector, add_concepts, clear, complete

_BANDS = 512
_END = -1


class PopCs(Native):
    """Shelves are put into bands by their cs, so that only the band at the neighbourhood's edge is sorted."""

    alpha: float
    neighbours: int
    penalty_factor: float
    user: Vector
    bands: np.ndarray = column("i4")
    cosines: np.ndarray = column("f8")
    next_in_band: np.ndarray = column("i4")
    closest: Best

    def __init__(self, settings: RankingSettings) -> None:
        super().__init__(
            alpha=settings.popcs.alpha,
            neighbours=settings.popcs.neighbours,
            penalty_factor=settings.unwanted.popcs_factor,
            user=Vector(),
            bands=np.zeros(_BANDS + 1),
            closest=Best(settings.popcs.neighbours + MAX_DEPTH),
        )

    def fit(self, shelves: int, nodes: int) -> None:
        self.reserve(shelves, "cosines", "next_in_band")
        self.user.fit(nodes)


@compiled
def prepare_popcs(popcs: PopCs, listing: Listing) -> None:
    model, shelves = listing.model, listing.model.items.shelves
    spread(listing.penalty, model, listing.marks, listing.mean)
    clear(popcs.user)
    for source in listed(listing.tastes):
        add_concepts(popcs.user, cells(shelves.concepts, shelves.of_item[source.item]), pull(model, source))
    complete(popcs.user, listing.interests)
    cosines = first(popcs.cosines, shelves.count)
    for shelf in range(len(cosines)):
        cosines[shelf] = 0
    for node in members(popcs.user.nodes):
        weight = popcs.user.weights[node]
        for posting in cells(shelves.under, node):
            cosines[posting.shelf] += weight * posting.weight
    for shelf in range(len(cosines)):
        cosines[shelf] = rounded(cosines[shelf])


@compiled
def rank_popcs(popcs: PopCs, listing: Listing) -> None:
    bands = popcs.bands
    for band in range(len(bands)):
        bands[band] = _END
    for shelf in range(listing.model.items.shelves.count):
        if is_open(listing.sieve, shelf):
            band = int(popcs.cosines[shelf] * _BANDS)
            popcs.next_in_band[shelf], bands[band] = bands[band], shelf
    room = popcs.neighbours
    start_round(listing)
    for band in range(_BANDS, -1, -1):
        if bands[band] == _END:
            continue
        size = _count_eligible(popcs, listing, bands[band], room)
        if size < room:
            _propose_band(popcs, listing, bands[band])
            room -= size
        else:
            room = _split_band(popcs, listing, bands[band], room)
            if listing.count == listing.wanted:
                return
    end_round(listing)


@inline
def _score(popcs: PopCs, listing: Listing, shelf: int, popularity: float, penalty: float) -> float:
    npop = normalised_popularity(listing.standings, popularity)
    mixed = popcs.alpha * npop + (1 - popcs.alpha) * popcs.cosines[shelf]
    return rounded(mixed - popcs.penalty_factor * penalty)


@inner
def _propose_item(popcs: PopCs, listing: Listing, item: int) -> None:
    shelf, popularity = listing.standings.items[item].shelf, listing.standings.popularity.values[item]
    penalty = shelf_penalty(listing.penalty, listing.model, shelf) + row_penalty(
        listing.penalty, listing.model, item
    )
    propose(listing, listing.best, item, _score(popcs, listing, shelf, popularity, penalty))


@inline
def _could_place(popcs: PopCs, listing: Listing, shelf: int) -> bool:
    peak = listing.standings.popularity.peaks[shelf]
    return could_enter(listing.best, _score(popcs, listing, shelf, peak, 0.0), peak)


@inner
def _count_eligible(popcs: PopCs, listing: Listing, shelf: int, enough: int) -> int:
    count = 0
    while shelf != _END and count < enough:
        for item in cells(listing.model.items.shelves.items, shelf):
            count += is_eligible(listing.sieve, item)
        shelf = popcs.next_in_band[shelf]
    return count


@inner
def _propose_band(popcs: PopCs, listing: Listing, shelf: int) -> None:
    while shelf != _END:
        if _could_place(popcs, listing, shelf):
            for item in cells(listing.model.items.shelves.items, shelf):
                if is_eligible(listing.sieve, item):
                    _propose_item(popcs, listing, item)
        shelf = popcs.next_in_band[shelf]


@inner
def _split_band(popcs: PopCs, listing: Listing, first_shelf: int, room: int) -> int:
    """Score the band in which a neighbourhood ends, and return the room left in the next one."""
    needed = listing.wanted - listing.count
    is_last = needed <= popcs.neighbours
    could_place, is_level, shelf = False, True, first_shelf
    while shelf != _END:
        could_place = could_place or _could_place(popcs, listing, shelf)
        is_level &= popcs.cosines[shelf] == popcs.cosines[first_shelf]
        shelf = popcs.next_in_band[shelf]
    depth = room + (needed - 1) // popcs.neighbours * popcs.neighbours
    if is_last and is_level and listing.penalty.highest_severity == 0:
        # With equal cs, the most popular items are both the first neighbours and the best.
        depth = min(room, needed)
    if could_place or not is_last:
        for entry in _closest(popcs, listing, first_shelf, depth):
            _propose_item(popcs, listing, entry.item)
            room -= 1
            if room == 0 and listing.wanted - listing.count > popcs.neighbours:
                end_round(listing)
                start_round(listing)
                room = popcs.neighbours
    if is_last or room == 0:
        end_round(listing)
    return room


@inner
def _closest(popcs: PopCs, listing: Listing, shelf: int, depth: int) -> np.ndarray:
    closest, popularity = popcs.closest, listing.standings.popularity
    restart(closest, depth)
    while shelf != _END:
        cs = popcs.cosines[shelf]
        if could_enter(closest, cs, popularity.peaks[shelf]):
            for item in cells(listing.model.items.shelves.items, shelf):
                if could_enter(closest, cs, popularity.values[item]) and is_eligible(listing.sieve, item):
                    propose(listing, closest, item, cs)
        shelf = popcs.next_in_band[shelf]
    return in_order(closest)
