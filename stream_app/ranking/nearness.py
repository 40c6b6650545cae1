"""How near each item is to a user's newest ratings j, with a = 0 for the newest.

near(i; q) = Σ pull(r) · q^a · together(j, i) / sqrt((min(n(j), max_raters) + 1) (n(i) + 1))
words(i)   = Σ pull(r) · q^a · Σ over the rare words that both titles hold of 1 / sqrt(titles with the word)
"""

import numpy as np

from stream_app.model.compiler import first, inline, inner, prefetch
from stream_app.model.lists import cells
from stream_app.model.native import Native, column, record
from stream_app.ranking.listing import Listing
from stream_app.ranking.settings import BlendSettings
from stream_app.ranking.sources import listed, pull


class Nearness(Native):
    """`just_now` and `lately` are near(i; q) for two q, before the division by i's own count."""

    just_now_decays: np.ndarray = column("f8")
    lately_decays: np.ndarray = column("f8")
    recent_titles: int
    common_word: int
    sums: np.ndarray = column(record(just_now="f4", lately="f4", words="f4", is_met="i4"))
    met: np.ndarray = column("i4")
    met_count: int

    def __init__(self, settings: BlendSettings) -> None:
        super().__init__(recent_titles=settings.recent_titles, common_word=settings.common_word)
        self.just_now_decays = settings.just_now_decay ** np.arange(settings.recent)
        self.lately_decays = settings.lately_decay ** np.arange(settings.recent)

    def fit(self, items: int) -> None:
        self.reserve(items + 1, "sums", "met")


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
def measure(nearness: Nearness, listing: Listing) -> None:
    for source in listed(listing.tastes):
        prefetch(listing.model.together.rows.heads[source.item].address)
    forget(nearness)
    for age in range(listing.tastes.count):
        add_taste(nearness, listing, age)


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
        item, weight = np.uint32(link.item), link.weight
        sums = all_sums[item]
        met[np.uint64(count)] = item
        count += 1 - sums.is_met
        sums.is_met = 1
        sums.just_now += just_now * weight
        sums.lately += lately * weight
    if age < nearness.recent_titles:
        index = model.items.title_index
        for word in cells(index.words_of_item, source.item):
            holders = cells(index.items_of_word, word)
            if len(holders) <= nearness.common_word:
                overlap = np.float32(strength * nearness.just_now_decays[age] / np.sqrt(len(holders)))
                for holder in holders:
                    sums = all_sums[holder]
                    met[count] = holder
                    count += 1 - sums.is_met
                    sums.is_met = 1
                    sums.words += overlap
    nearness.met_count = count
