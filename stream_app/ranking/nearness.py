"""How near each item is to a user's newest ratings j, with a = 0 for the newest.

near(i; q) = Σ pull(r) · q^a · together(j, i) / sqrt((min(n(j), max_raters) + 1) (n(i) + 1))
words(i)   = Σ pull(r) · q^a · Σ over the rare words that both titles hold of 1 / sqrt(titles with the word)
"""

import numpy as np

from stream_app.model.compiler import first, inline, inner, prefetch
from stream_app.model.lists import cells
from stream_app.model.masks import SPAN
from stream_app.model.native import Native, column, record
from stream_app.ranking.filters import hidden_items
from stream_app.ranking.listing import Listing
from stream_app.ranking.settings import SIGNALS, BlendSettings
from stream_app.ranking.sources import fetch_rows_ahead, pull

JUST_NOW, LATELY, TITLE = map(SIGNALS.index, ("just_now", "lately", "title"))
# Covers the rounding of a bound to single precision.
MARGIN = 1e-5


class Nearness(Native):
    just_now_decays: np.ndarray = column("f8")
    lately_decays: np.ndarray = column("f8")
    recent_titles: int
    common_word: int
    near_floor: float
    title_floor: float

    # near(i; q) for both q, before the division by i's own count, and words(i).
    sums: np.ndarray = column(record(just_now="f4", lately="f4", words="f4", is_met="u4"))
    met: np.ndarray = column("u4")
    met_count: int
    # The three again, as columns in the order of `met`, so that their bounds are worked out many at a time.
    just_now: np.ndarray = column("f4")
    lately: np.ndarray = column("f4")
    words: np.ndarray = column("f4")
    # For each item met, the most that it could score, concepts aside.
    bounds: np.ndarray = column("f4")
    just_now_scale: float
    lately_scale: float

    def __init__(self, settings: BlendSettings) -> None:
        super().__init__(recent_titles=settings.recent_titles, common_word=settings.common_word)
        self.near_floor, self.title_floor = settings.near_floor, settings.title_floor
        self.just_now_decays = settings.just_now_decay ** np.arange(settings.recent)
        self.lately_decays = settings.lately_decay ** np.arange(settings.recent)

    def fit(self, items: int) -> None:
        self.reserve(items + 1, "sums", "met", "just_now", "lately", "words")
        self.reserve(items + SPAN, "bounds")


@inline
def met_items(nearness: Nearness) -> np.ndarray:
    return first(nearness.met, nearness.met_count)


@inner
def forget(nearness: Nearness) -> None:
    all_sums = nearness.sums
    for item in met_items(nearness):
        sums = all_sums[item]
        sums.just_now = sums.lately = sums.words = sums.is_met = 0
    nearness.met_count = 0


@inner
def measure(nearness: Nearness, listing: Listing, which_prior: int) -> None:
    index = listing.model.items.title_index
    for age in range(min(listing.tastes.count, nearness.recent_titles)):
        for word in cells(index.words_of_item, listing.tastes.entries[age].item):
            prefetch(index.items_of_word.heads[word].address)
    forget(nearness)
    for age in range(listing.tastes.count):
        fetch_rows_ahead(listing.model.together.rows, listing.tastes, age)
        add_taste(nearness, listing, age)
    _scale(nearness, listing, which_prior)


@inline
def _meet(met: np.ndarray, count: int, item: int, sums: np.record) -> int:
    met[np.uint64(count)] = item
    is_new, sums.is_met = 1 - sums.is_met, 1
    return count + is_new


@inner
def add_taste(nearness: Nearness, listing: Listing, age: int) -> None:
    model, source = listing.model, listing.tastes.entries[age]
    strength = pull(model, source)
    if strength == 0:
        return
    all_sums, met, count = nearness.sums, nearness.met, nearness.met_count
    per_link = strength / np.sqrt(min(model.items.sums[source.item].tastes, model.raters.window) + 1.0)
    just_now = np.float32(per_link * nearness.just_now_decays[age])
    lately = np.float32(per_link * nearness.lately_decays[age])
    for link in cells(model.together.rows, source.item):
        item, weight, sums = link.item, link.weight, all_sums[link.item]
        sums.just_now, sums.lately = sums.just_now + just_now * weight, sums.lately + lately * weight
        count = _meet(met, count, item, sums)
    if age < nearness.recent_titles:
        index = model.items.title_index
        for word in cells(index.words_of_item, source.item):
            holders = cells(index.items_of_word, word)
            if len(holders) <= nearness.common_word:
                overlap = np.float32(strength * nearness.just_now_decays[age] / np.sqrt(len(holders)))
                for holder in holders:
                    all_sums[holder].words += overlap
                    count = _meet(met, count, holder, all_sums[holder])
    nearness.met_count = count


@inner
def _scale(nearness: Nearness, listing: Listing, which_prior: int) -> None:
    """Measure near against the nearest item that the user could be shown, whatever the request's filters."""
    all_sums, states, met = nearness.sums, listing.standings.items, met_items(nearness)
    for item in hidden_items(listing.sieve):
        all_sums[item].just_now = all_sums[item].lately = all_sums[item].words = 0
    just_now, lately, words, bounds = nearness.just_now, nearness.lately, nearness.words, nearness.bounds
    for index in range(len(met)):
        sums, state = all_sums[met[index]], states[met[index]]
        just_now[index], lately[index] = sums.just_now * state.rarity, sums.lately * state.rarity
        words[index], bounds[index] = sums.words, state.priors[np.uint64(which_prior)]
    top_just_now, top_lately = _largest(first(just_now, len(met))), _largest(first(lately, len(met)))
    nearness.just_now_scale = 1 / (nearness.near_floor * float(top_just_now)) if top_just_now > 1e-30 else 0.0
    nearness.lately_scale = 1 / (nearness.near_floor * float(top_lately)) if top_lately > 1e-30 else 0.0


@inline
def _largest(values: np.ndarray) -> np.float32:
    """At least 0. As whole numbers, floats keep their order and are compared many at a time."""
    top = np.int32(0)
    for index in range(len(values)):
        top = max(top, np.float32(values[index]).view(np.int32))
    return np.int32(top).view(np.float32)


@inline
def ratios(nearness: Nearness, listing: Listing, item: int) -> tuple[float, float, float]:
    """The signals `just_now`, `lately` and `title` are each ln(1 + one of these)."""
    sums, rarity = nearness.sums[item], listing.standings.items[item].rarity
    return (
        sums.just_now * rarity * nearness.just_now_scale,
        sums.lately * rarity * nearness.lately_scale,
        sums.words / nearness.title_floor,
    )


@inline
def _log1p_at_most(ratio: np.float32) -> np.float32:
    """A float's bits, read as a whole number, are within 0.06 of a multiple of its logarithm."""
    bits = np.float32(np.float32(1) + ratio).view(np.int32)
    return np.float32(bits) * np.float32(np.log(2.0) / 2**23) - np.float32(127 * np.log(2.0) - 0.0601)


@inner
def set_bounds(nearness: Nearness, weights: np.ndarray, with_prior: bool) -> np.float32:
    """Add to each item's prior a little more than its three signals add. Returns the highest bound."""
    just_now, lately, words, bounds = nearness.just_now, nearness.lately, nearness.words, nearness.bounds
    prior_weight = np.float32(1 + MARGIN if with_prior else 0)
    now_weight, now_scale = np.float32(weights[JUST_NOW]), np.float32(nearness.just_now_scale)
    lately_weight, lately_scale = np.float32(weights[LATELY]), np.float32(nearness.lately_scale)
    title_weight, title_scale = np.float32(weights[TITLE]), np.float32(1 / nearness.title_floor)
    for index in range(nearness.met_count):
        bounds[index] = (
            prior_weight * max(bounds[index], np.float32(0))
            + now_weight * _log1p_at_most(just_now[index] * now_scale)
            + lately_weight * _log1p_at_most(lately[index] * lately_scale)
            + title_weight * _log1p_at_most(words[index] * title_scale)
        )
    for index in range(nearness.met_count, nearness.met_count + SPAN):
        bounds[index] = np.nan
    return _largest(first(bounds, nearness.met_count))
