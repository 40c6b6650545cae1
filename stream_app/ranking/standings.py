"""How the items stand, whoever asks: popularity, trends and the blend's prior.

These follow the model's journal, so an event costs only its own item. Each also keeps its highest value on
each shelf and in each aisle of shelves, by which a search passes over those that cannot make a list.
"""

from inspect import get_annotations

import numpy as np

from stream_app.model.compiler import first, inline, inner
from stream_app.model.items import JOURNAL_LENGTH, is_known
from stream_app.model.lists import SlotSet, cells, empty, include, members
from stream_app.model.masks import SPAN, at_least
from stream_app.model.model import Model
from stream_app.model.native import Native, column, record
from stream_app.model.shelves import Shelves
from stream_app.model.trends import LONG, SHORT, log2_trend
from stream_app.ranking.prior import Prior, add_evidence, move_anchors, priors_of
from stream_app.ranking.settings import RankingSettings

AISLE = SPAN
ACTIVE, AWAY = range(2)


class Standing(Native):
    """A value for each item, and its peak by shelf, by aisle and overall. What is not known has −∞."""

    values: np.ndarray = column("f8")
    peaks: np.ndarray = column("f8")
    aisle_peaks: np.ndarray = column("f8")
    top: float
    top_fell: int


class Standings(Native):
    popularity: Standing
    # Popularity negated, so that its top gives the least.
    obscurity: Standing
    newest: Standing
    short_trend: Standing
    long_trend: Standing
    active_priors: Standing
    away_priors: Standing
    prior: Prior
    # What the blend reads of each item that is near, side by side. `rarity` is 1 / sqrt(ratings + 1), or 0
    # for an item that no user could be shown. `priors` are rough copies, for ACTIVE and AWAY users.
    items: np.ndarray = column(record(shelf="u4", rarity="f4", priors=("f4", 2)))
    shelved: np.ndarray = column("?")
    changed: SlotSet
    require_catalogue: int
    journalled: int

    def __init__(self, settings: RankingSettings) -> None:
        self._all = {
            name: Standing() for name, kind in get_annotations(Standings).items() if kind is Standing
        }
        super().__init__(**self._all, prior=Prior(settings.blend), changed=SlotSet())
        self.require_catalogue = settings.require_catalogue

    def fit(self, items: int, shelves: int) -> None:
        if len(self.items) < items or len(self.popularity.peaks) < shelves + AISLE:
            self.reserve(items, "items", "shelved")
            self.changed.fit(items)
            for standing in self._all.values():
                standing.reserve(items, "values")
                standing.reserve(shelves + AISLE, "peaks")
                standing.reserve(len(standing.peaks) // AISLE, "aisle_peaks")
            self.journalled = -JOURNAL_LENGTH

    def npop(self, popularity: float) -> float:
        return float(normalised_popularity.py_func(self, popularity))


@inline
def normalised_popularity(standings: Standings, popularity: float) -> float:
    """PopCs's npop (Algorithm 2, line 3)."""
    least = -standings.obscurity.top
    return (popularity - least + 0.5) / (standings.popularity.top - least + 0.5)


@inline
def aisle_count(shelves: Shelves) -> int:
    return (shelves.count + AISLE - 1) // AISLE


@inline
def stocked_shelves(standing: Standing, aisle: int, least: float) -> int:
    """A mask of the aisle's shelves whose peak is at least this, and above −∞."""
    return at_least(standing.peaks, aisle * AISLE, max(least, -1e300))


@inner
def catch_up(standings: Standings, model: Model) -> None:
    items, shelves = model.items, model.items.shelves
    measured = (
        standings.popularity,
        standings.obscurity,
        standings.newest,
        standings.short_trend,
        standings.long_trend,
    )
    start_over = items.journalled - standings.journalled >= min(JOURNAL_LENGTH, items.count)
    if start_over:
        for standing in measured:
            _reset(standing)
        for shelf in range(shelves.count):
            for item in cells(shelves.items, shelf):
                standings.items[item].shelf, standings.shelved[item] = shelf, True
                _measure(standings, model, item)
    else:
        for entry in range(standings.journalled, items.journalled):
            include(standings.changed, items.journal[entry % JOURNAL_LENGTH])
        for item in members(standings.changed):
            _measure(standings, model, item)
    for standing in measured:
        _settle_top(standing, shelves)

    if move_anchors(standings.prior, standings, model, start_over) or start_over:
        _reset(standings.active_priors)
        _reset(standings.away_priors)
        for item in range(items.count):
            _set_prior(standings, model, item)
    else:
        for item in members(standings.changed):
            _set_prior(standings, model, item)
    empty(standings.changed)
    standings.journalled = items.journalled


@inner
def _measure(standings: Standings, model: Model, item: int) -> None:
    sums, state, shelves = model.items.sums[item], standings.items[item], model.items.shelves
    known = is_known(sums)
    is_listed = known and not sums.withdrawn and (sums.described or not standings.require_catalogue)
    state.rarity = is_listed / np.sqrt(sums.tastes + 1.0)
    popularity = sums.popularity / model.units.per_point
    long_trend = log2_trend(model.trends, item, LONG)
    old_long_trend = standings.long_trend.values[item] if standings.shelved[item] else -np.inf
    add_evidence(standings.prior, old_long_trend, long_trend)
    for standing, value in (
        (standings.popularity, popularity),
        (standings.obscurity, -popularity),
        (standings.newest, float(model.trends.items[item].newest)),
        (standings.short_trend, log2_trend(model.trends, item, SHORT)),
        (standings.long_trend, long_trend),
    ):
        _set(standing, shelves, item, value if known else -np.inf)
    if not standings.shelved[item] or state.shelf != shelves.of_item[item]:
        for standing in (
            standings.popularity,
            standings.obscurity,
            standings.newest,
            standings.short_trend,
            standings.long_trend,
            standings.active_priors,
            standings.away_priors,
        ):
            _find_peak(standing, shelves, state.shelf)
            _find_peak(standing, shelves, shelves.of_item[item])
        state.shelf, standings.shelved[item] = shelves.of_item[item], True


@inner
def _set_prior(standings: Standings, model: Model, item: int) -> None:
    active = away = -np.inf
    state = standings.items[item]
    if state.rarity:
        active, away = priors_of(standings.prior, standings, model, item)
    state.priors[ACTIVE], state.priors[AWAY] = active, away
    _set(standings.active_priors, model.items.shelves, item, active)
    _set(standings.away_priors, model.items.shelves, item, away)


@inner
def _set(standing: Standing, shelves: Shelves, item: int, value: float) -> None:
    shelf, old = shelves.of_item[item], standing.values[item]
    standing.values[item] = value
    if value >= standing.peaks[shelf]:
        _raise_peak(standing, shelf, value)
    elif old == standing.peaks[shelf]:
        _find_peak(standing, shelves, shelf)


@inner
def _find_peak(standing: Standing, shelves: Shelves, shelf: int) -> None:
    peak = -np.inf
    for item in cells(shelves.items, shelf):
        peak = max(peak, standing.values[item])
    aisle, old = shelf // AISLE, standing.peaks[shelf]
    _raise_peak(standing, shelf, peak)
    if peak < old == standing.aisle_peaks[aisle]:
        for other in range(aisle * AISLE, (aisle + 1) * AISLE):
            peak = max(peak, standing.peaks[other])
        standing.aisle_peaks[aisle] = peak
        standing.top_fell |= old == standing.top


@inline
def _raise_peak(standing: Standing, shelf: int, peak: float) -> None:
    standing.peaks[shelf] = peak
    standing.aisle_peaks[shelf // AISLE] = max(standing.aisle_peaks[shelf // AISLE], peak)
    standing.top = max(standing.top, peak)


@inner
def _settle_top(standing: Standing, shelves: Shelves) -> None:
    if standing.top_fell:
        top = -np.inf
        for peak in first(standing.aisle_peaks, aisle_count(shelves)):
            top = max(top, peak)
        standing.top, standing.top_fell = top, 0


@inner
def _reset(standing: Standing) -> None:
    for values in (standing.values, standing.peaks, standing.aisle_peaks):
        for index in range(len(values)):
            values[index] = -np.inf
    standing.top = -np.inf
