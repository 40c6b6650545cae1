"""How near items are to a user's recent ratings j, by the `together` rows and by their titles.

    near(i; q) = Σ affinity(r) · q^a · together(j, i) / sqrt((min(n(j), max_raters) + 1) · crowd(j, i))
    crowd(j, i) = n(i) + 1 + doubt · min(n(j), 300), so that being obscure brings nothing near a hit
    words(i)   = Σ affinity(r) · just_now_decay^a · Σ over the rare words in both titles of 1 / sqrt(titles)
    visit_words(i) = Σ over the tastes of the user's last visit of affinity(r) · 0.93^a
                     · Σ over all words in both titles of 1 / titles, divided by sqrt(1 + i's words)

Here a is 0 for the newest rating, n(i) counts i's ratings, and `titles` counts those that have the word.
"""

import numpy as np

from stream_app.model.arrays import grown, record
from stream_app.model.compiling import compiled
from stream_app.model.lists import cells_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.concepts import Vectors
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.eligibility import Available
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.recent import faded, is_in_visit, liked_ages, recent_tastes
from stream_app.ranking.table import Table

JUST_NOW, LATELY = range(2)
_SUMS = record(just_now="f4", lately="f4")
# Less than this is nothing, and products with more do not vanish in single precision.
_TINY = 1e-25
_WELL_KNOWN = 300
_ALL = slice(None)


class Near(Table):
    """near(i; q) for the available items that are not the user's own, whatever the request's filters.

    `values` and each request's `largest` have a row for JUST_NOW and one for LATELY. The logarithm of
    `product` is the sum of the two signals, less a constant.
    """

    def __init__(self, pairs: Pairs, values: np.ndarray, largest: np.ndarray, product: np.ndarray) -> None:
        super().__init__(pairs, values)
        self.largest, self.product = largest, product


@once_per_batch
def nearness(batch: Batch) -> Near:
    return _near(batch, recent_tastes(batch).pairs, batch.profiles.own_items)


@once_per_batch
def near_last(batch: Batch) -> Near:
    last = (liked_ages(batch) == 0).nonzero()[0]
    return _near(batch, recent_tastes(batch).pairs.take(last), Pairs.none(len(batch)), last)


def visit_words(batch: Batch, pairs: Pairs) -> np.ndarray:
    index = batch.state.catalogue.words
    visit = is_in_visit(batch).nonzero()[0]
    rated = recent_tastes(batch).pairs.take(visit)
    lengths, cells = index.vectors.gather(rated.items)
    if not len(cells):
        return np.zeros(len(pairs))
    words, weights = rated.expand(lengths, cells["slot"]).summed(faded(batch, 0.93)[visit].repeat(lengths))
    sums = Vectors(words, weights / index.postings.heads["length"][words.items]).dot(batch, pairs, index)
    return sums / np.sqrt(1 + index.vectors.heads["length"][pairs.items])


@once_per_batch
def shared_words(batch: Batch) -> tuple[Pairs, np.ndarray]:
    return _words(batch, recent_tastes(batch).pairs)


def by_taste(batch: Batch, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each recent taste alone adds to near(i; q), for both q, and to words(i).

    Returns the places of a taste and of a pair, and then a row for each of the three sums.
    """
    tastes = recent_tastes(batch).pairs
    # As if each taste were a user of its own, who is shown the same items.
    alone = Pairs(np.arange(len(tastes) + 1), tastes.items)
    shown, places = pairs.of(tastes.requests)
    near, (titled, words) = _near(batch, alone, Pairs.none(len(tastes))), _words(batch, alone)
    return shown.requests, places, np.vstack([near.at(shown), titled.values_at(shown, words)])


def _words(batch: Batch, rated: Pairs) -> tuple[Pairs, np.ndarray]:
    """words(i). `rated` are the recent tastes, in groups that are each summed."""
    settings, index = batch.settings.blend, batch.state.catalogue.words
    newest = (recent_tastes(batch).ages < settings.recent_titles).nonzero()[0]
    rated = rated.take(newest)
    lengths, cells = index.vectors.gather(rated.items)
    words = rated.expand(lengths, cells["slot"])
    titles = index.postings.heads["length"][words.items]
    weights = faded(batch, settings.just_now_decay)[newest].repeat(lengths) / np.sqrt(titles)
    counted = ((titles <= settings.common_word) & (weights > 0)).nonzero()[0]
    words = words.take(counted)
    lengths, postings = index.postings.gather(words.items)
    return words.expand(lengths, postings["slot"]).summed(weights[counted].repeat(lengths))


class _Crowds(ItemCache):
    """n(i) + 1, or infinity for an item that is not available."""

    values = np.zeros(0, np.float32)

    def update(self, context: Context, items: np.ndarray) -> None:
        counts = context.state.items.sums["tastes"][items]
        self.values = grown(self.values, context.slot_count)
        self.values[items] = np.where(context.current(Available).mask[items], counts + 1.0, np.inf)


def _near(batch: Batch, rated: Pairs, left_out: Pairs, places: np.ndarray | slice = _ALL) -> Near:
    """near(i; q). `rated` are the recent tastes at these places, in groups that are each summed."""
    context, settings = batch.context, batch.settings
    raters = np.minimum(batch.state.items.sums["tastes"][rated.items], settings.max_raters)
    decays = settings.blend.just_now_decay, settings.blend.lately_decay
    factors = (np.array([faded(batch, decay)[places] for decay in decays]) / np.sqrt(raters + 1.0)).astype(
        "f4"
    )
    rows, crowds = context.rows("together", rated.items), context.current(_Crowds).values
    doubts = (settings.blend.doubt * np.minimum(raters, _WELL_KNOWN)).astype("f4")
    sums = batch.state.scratch.zeros(context.slot_count, _SUMS)
    floor, omitted = np.float32(settings.blend.near_floor), (left_out.starts, left_out.items)
    starts, items, values, largest, product = _sum_rows(
        rated.starts, rated.items, factors, doubts, rows.heads, rows.cells, crowds, floor, *omitted, sums
    )
    return Near(Pairs(starts, items), values, largest, product)


@compiled
def _sum_rows(
    rated_starts: np.ndarray,
    rated: np.ndarray,
    factors: np.ndarray,
    doubts: np.ndarray,
    heads: np.ndarray,
    links: np.ndarray,
    crowds: np.ndarray,
    floor: np.float32,
    left_out_starts: np.ndarray,
    left_out: np.ndarray,
    all_sums: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The fields of `Near`. Sums are in single precision, as the rows are.

    Each item is written at the end of `items`, and the end moves on only if the item is to stay. That and the
    unsigned indices, which cannot count from the back, spare the innermost loops every branch.
    """
    requests, most = len(rated_starts) - 1, 1
    for item in rated:
        most += heads[item].length
    starts, items, count = np.empty(requests + 1, np.int64), np.empty(most, np.int64), 0
    values, product = np.empty((2, most), np.float32), np.empty(most, np.float32)
    largest = np.empty((2, requests))
    for request in range(requests):
        starts[request] = end = count
        # 1. Add up the rows.
        for taste in range(rated_starts[request], rated_starts[request + 1]):
            just_now, lately, doubt = factors[JUST_NOW, taste], factors[LATELY, taste], doubts[taste]
            if just_now + lately > _TINY:
                for link in cells_of(heads, links, rated[taste]):
                    item, sums = link.neighbour, all_sums[link.neighbour]
                    weight = link.weight / np.sqrt(crowds[item] + doubt)
                    items[np.uint64(end)] = item
                    end += (sums.just_now + sums.lately == 0) & (weight > 0)
                    sums.just_now += just_now * weight
                    sums.lately += lately * weight
        # 2. Move the sums to the result.
        for item in left_out[left_out_starts[request] : left_out_starts[request + 1]]:
            all_sums[item].just_now = all_sums[item].lately = 0
        top_just_now = top_lately = np.float32(_TINY)
        for item in items[count:end]:
            sums = all_sums[np.uint64(item)]
            just_now, lately = sums.just_now, sums.lately
            sums.just_now = sums.lately = 0
            kept = np.uint64(count)
            items[kept], values[JUST_NOW, kept], values[LATELY, kept] = item, just_now, lately
            top_just_now, top_lately = max(top_just_now, just_now), max(top_lately, lately)
            count += just_now + lately > 0
        largest[JUST_NOW, request], largest[LATELY, request] = top_just_now, top_lately
        # 3. Measure them against the largest.
        now_scale, lately_scale = np.float32(1) / top_just_now, np.float32(1) / top_lately
        for place in range(np.uint64(starts[request]), np.uint64(count)):
            just_now, lately = values[JUST_NOW, place] * now_scale, values[LATELY, place] * lately_scale
            product[place] = (floor + just_now) * (floor + lately)
    starts[requests] = count
    return starts, items[:count], values, largest, product[:count]
