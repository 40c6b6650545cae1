"""How near items are to a user's recent ratings j, by the `together` rows and by their titles.

    near(i; q) = Σ affinity(r) · q^a · together(j, i) / sqrt((min(n(j), max_raters) + 1) (n(i) + 1))
    words(i)   = Σ affinity(r) · just_now_decay^a · Σ over the rare words in both titles of 1 / sqrt(titles)

Here a is 0 for the newest rating, n(i) counts i's ratings, and `titles` counts those that have the word.
"""

from dataclasses import dataclass

import numpy as np

from stream_app import plugins
from stream_app.model.arrays import grown, record
from stream_app.model.compiling import compiled
from stream_app.model.lists import cells_of
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.context import Context, ItemCache
from stream_app.ranking.eligibility import Available
from stream_app.ranking.ordering import best
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part, largest_contributors
from stream_app.ranking.recent import faded, recent_tastes
from stream_app.ranking.scoring import priors

JUST_NOW, LATELY = range(2)
_SUMS = record(just_now="f4", lately="f4")
# Less than this is nothing, and products with more do not vanish in single precision.
_TINY = 1e-30


def _name_ratings(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    """Share each signal among the user's ratings as they share the sum under its logarithm."""
    tastes = recent_tastes(batch)
    # As if each rating were a user of its own, who is shown the same items.
    alone = Pairs(np.arange(len(tastes.pairs) + 1), tastes.pairs.items)
    shown, takers = pairs.of(tastes.pairs.requests)
    near, (titled, words) = _near(batch, alone, Pairs.none(len(tastes.pairs))), _words(batch, alone)
    sums = dict(zip(("just_now", "lately"), near.at(shown), strict=True))
    sums["title"] = titled.values_at(shown, words)
    amounts = np.zeros(len(shown))
    for name, values in sums.items():
        amounts += terms[name][takers] * values / np.maximum(np.bincount(takers, values)[takers], 1e-300)
    reasons = largest_contributors(batch, tastes, shown.requests, takers, amounts, len(pairs))
    return Part(np.sum(list(terms.values()), axis=0), reasons)


@plugins.signal(explain=_name_ratings)
def just_now(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + near(i; just_now_decay) / (near_floor · its largest value for this user))"""
    return _levelled(batch, pairs, JUST_NOW)


@plugins.signal(explain=_name_ratings)
def lately(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + near(i; lately_decay) / (near_floor · its largest value for this user))"""
    return _levelled(batch, pairs, LATELY)


@plugins.signal(explain=_name_ratings)
def title(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + words(i) / title_floor)"""
    titled, words = shared_words(batch)
    return np.log(1 + titled.values_at(pairs, words) / batch.settings.blend.title_floor)


@plugins.source()
def neighbours(batch: Batch, depth: int) -> Pairs:
    """The near items that have the highest just_now, lately and prior together."""
    near, weights = nearness(batch), batch.settings.blend.active
    rough_scores = (weights.just_now + weights.lately) / 2 * np.log(near.product) + priors(batch, near.pairs)
    pairs = near.pairs
    if batch.eligible.has_filters:
        places = batch.eligible.places_in(pairs)
        pairs, rough_scores = pairs.take(places), rough_scores[places]
    return best(batch.state, pairs, rough_scores, np.full(len(batch), 3 * depth))[0]


@plugins.source()
def alike_titles(batch: Batch, depth: int) -> Pairs:
    """The items whose titles share the most."""
    titled, words = shared_words(batch)
    places = batch.eligible.places_in(titled)
    return best(batch.state, titled.take(places), words[places], np.full(len(batch), depth // 2))[0]


@dataclass
class Near:
    """near(i; q) for the available items that are not the user's own, whatever the request's filters.

    `values` and each request's `largest` have a row for JUST_NOW and one for LATELY. The logarithm of
    `product` is the sum of the two signals, less a constant.
    """

    pairs: Pairs
    values: np.ndarray
    largest: np.ndarray
    product: np.ndarray
    _last: tuple[Pairs, np.ndarray] | None = None

    def at(self, pairs: Pairs) -> np.ndarray:
        """Both signals ask for the same pairs, so the last answer is kept."""
        if not self._last or self._last[0] is not pairs:
            (here, there), found = self.pairs.matches(pairs), np.zeros((2, len(pairs)))
            for which in (JUST_NOW, LATELY):
                found[which][there] = self.values[which][here]
            self._last = pairs, found
        return self._last[1]


@once_per_batch
def nearness(batch: Batch) -> Near:
    return _near(batch, recent_tastes(batch).pairs, batch.profiles.own_items)


@once_per_batch
def shared_words(batch: Batch) -> tuple[Pairs, np.ndarray]:
    return _words(batch, recent_tastes(batch).pairs)


def _levelled(batch: Batch, pairs: Pairs, which: int) -> np.ndarray:
    near = nearness(batch)
    return np.log(
        1 + near.at(pairs)[which] / pairs.spread(batch.settings.blend.near_floor * near.largest[which])
    )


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


class _Rarity(ItemCache):
    """1 / sqrt(n(i) + 1), or 0 for an item that is not available."""

    values = np.zeros(0, np.float32)

    def update(self, context: Context, items: np.ndarray) -> None:
        self.values, counts = (
            grown(self.values, context.slot_count),
            context.state.items.sums["tastes"][items],
        )
        self.values[items] = context.current(Available).mask[items] / np.sqrt(counts + 1.0)


def _near(batch: Batch, rated: Pairs, left_out: Pairs) -> Near:
    """near(i; q). `rated` are the recent tastes, in groups that are each summed."""
    context, settings = batch.context, batch.settings
    raters = np.minimum(batch.state.items.sums["tastes"][rated.items], settings.max_raters)
    decays = settings.blend.just_now_decay, settings.blend.lately_decay
    factors = (np.array([faded(batch, decay) for decay in decays]) / np.sqrt(raters + 1.0)).astype("f4")
    rows, rarity = context.rows("together", rated.items), context.current(_Rarity).values
    sums = batch.state.scratch.zeros(context.slot_count, _SUMS)
    starts, items, values, largest, product = _sum_rows(
        rated.starts,
        rated.items,
        factors,
        rows.heads,
        rows.cells,
        rarity,
        np.float32(settings.blend.near_floor),
        left_out.starts,
        left_out.items,
        sums,
    )
    return Near(Pairs(starts, items), values, largest, product)


@compiled
def _sum_rows(
    rated_starts: np.ndarray,
    rated: np.ndarray,
    factors: np.ndarray,
    heads: np.ndarray,
    links: np.ndarray,
    rarity: np.ndarray,
    floor: np.float32,
    left_out_starts: np.ndarray,
    left_out: np.ndarray,
    all_sums: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The fields of `Near`. Sums are in single precision, as the rows are."""
    requests, most = len(rated_starts) - 1, 1
    for item in rated:
        most += heads[item].length
    starts, items, count = np.empty(requests + 1, np.int64), np.empty(most, np.int64), 0
    values, largest, product = (
        np.empty((2, most), np.float32),
        np.empty((2, requests)),
        np.empty(most, np.float32),
    )
    for request in range(requests):
        starts[request] = end = count
        for taste in range(rated_starts[request], rated_starts[request + 1]):
            just_now, lately = factors[JUST_NOW, taste], factors[LATELY, taste]
            if just_now + lately > _TINY:
                for link in cells_of(heads, links, rated[taste]):
                    item, weight, sums = link.neighbour, link.weight, all_sums[link.neighbour]
                    items[np.uint64(end)] = item
                    end += sums.just_now + sums.lately == 0
                    sums.just_now, sums.lately = (
                        sums.just_now + just_now * weight,
                        sums.lately + lately * weight,
                    )
        for item in left_out[left_out_starts[request] : left_out_starts[request + 1]]:
            all_sums[item].just_now = all_sums[item].lately = 0
        top_just_now = top_lately = np.float32(_TINY)
        for item in items[count:end]:
            sums = all_sums[np.uint64(item)]
            just_now, lately = sums.just_now * rarity[np.uint64(item)], sums.lately * rarity[np.uint64(item)]
            sums.just_now = sums.lately = 0
            kept = np.uint64(count)
            items[kept], values[JUST_NOW, kept], values[LATELY, kept] = item, just_now, lately
            top_just_now, top_lately = max(top_just_now, just_now), max(top_lately, lately)
            count += just_now + lately > 0
        largest[JUST_NOW, request], largest[LATELY, request] = top_just_now, top_lately
        now_scale, lately_scale = np.float32(1) / top_just_now, np.float32(1) / top_lately
        for place in range(np.uint64(starts[request]), np.uint64(count)):
            product[place] = (floor + values[JUST_NOW, place] * now_scale) * (
                floor + values[LATELY, place] * lately_scale
            )
    starts[requests] = count
    return starts, items[:count], values, largest, product[:count]
