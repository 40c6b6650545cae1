"""How the items stand, whoever asks: popularity, trends and the blend's prior.

These follow the model's journal, so an event costs only its own item. Each also keeps its highest value on
each shelf, by which a search passes over the shelves that cannot make a list.
"""

from inspect import get_annotations

import numpy as np

from stream_app.model.compiler import first, inline, inner
from stream_app.model.items import JOURNAL_LENGTH, is_known
from stream_app.model.lists import cells
from stream_app.model.model import Model
from stream_app.model.native import Native, column, record
from stream_app.model.shelves import Shelves
from stream_app.model.trends import LONG, SHORT, log2_trend
from stream_app.ranking.prior import Prior, add_evidence, move_anchors, priors_of
from stream_app.ranking.settings import RankingSettings


class Standing(Native):
    """A value for each item, with its peak on each shelf and overall. Items that are not known have −∞."""

    values: np.ndarray = column("f8")
    peaks: np.ndarray = column("f8")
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
    # An item is listed if some user could be shown it.
    items: np.ndarray = column(record(shelf="u4", listed="?", shelved="?"))
    # 1 / sqrt(ratings + 1), or 0 for an item that is not listed.
    rarities: np.ndarray = column("f4")
    require_catalogue: int
    journalled: int

    def __init__(self, settings: RankingSettings) -> None:
        self._all = {
            name: Standing() for name, kind in get_annotations(Standings).items() if kind is Standing
        }
        super().__init__(**self._all, prior=Prior(settings.blend))
        self.require_catalogue = settings.require_catalogue

    def fit(self, items: int, shelves: int) -> None:
        if len(self.items) < items or len(self.popularity.peaks) < shelves:
            self.reserve(items, "items", "rarities")
            for standing in self._all.values():
                standing.reserve(items, "values")
                standing.reserve(shelves, "peaks")
            self.journalled = -JOURNAL_LENGTH

    def npop(self, popularity: float) -> float:
        return float(normalised_popularity.py_func(self, popularity))


@inline
def normalised_popularity(standings: Standings, popularity: float) -> float:
    """PopCs's npop (Algorithm 2, line 3)."""
    least = -standings.obscurity.top
    return (popularity - least + 0.5) / (standings.popularity.top - least + 0.5)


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
                standings.items[item].shelf, standings.items[item].shelved = shelf, True
                _measure(standings, model, item)
    else:
        for entry in range(standings.journalled, items.journalled):
            _measure(standings, model, items.journal[entry % JOURNAL_LENGTH])
    for standing in measured:
        _settle_top(standing, shelves)

    if move_anchors(standings.prior, standings, model, start_over) or start_over:
        _reset(standings.active_priors)
        _reset(standings.away_priors)
        for shelf in range(shelves.count):
            for item in cells(shelves.items, shelf):
                _set_prior(standings, model, item)
    else:
        for entry in range(standings.journalled, items.journalled):
            _set_prior(standings, model, items.journal[entry % JOURNAL_LENGTH])
    standings.journalled = items.journalled


@inner
def _measure(standings: Standings, model: Model, item: int) -> None:
    sums, state, shelves = model.items.sums[item], standings.items[item], model.items.shelves
    known = is_known(sums)
    state.listed = known and not sums.withdrawn and (sums.described or not standings.require_catalogue)
    standings.rarities[item] = state.listed / np.sqrt(sums.tastes + 1.0)
    popularity = sums.popularity / model.units.per_point
    long_trend = log2_trend(model.trends, item, LONG)
    add_evidence(standings.prior, standings.long_trend.values[item] if state.shelved else -np.inf, long_trend)
    for standing, value in (
        (standings.popularity, popularity),
        (standings.obscurity, -popularity),
        (standings.newest, float(model.trends.items[item].newest)),
        (standings.short_trend, log2_trend(model.trends, item, SHORT)),
        (standings.long_trend, long_trend),
    ):
        _set(standing, shelves, item, value if known else -np.inf)
    if not state.shelved or state.shelf != shelves.of_item[item]:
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
        state.shelf, state.shelved = shelves.of_item[item], True


@inner
def _set_prior(standings: Standings, model: Model, item: int) -> None:
    active = away = -np.inf
    if standings.items[item].listed:
        active, away = priors_of(standings.prior, standings, model, item)
    _set(standings.active_priors, model.items.shelves, item, active)
    _set(standings.away_priors, model.items.shelves, item, away)


@inner
def _set(standing: Standing, shelves: Shelves, item: int, value: float) -> None:
    shelf, old = shelves.of_item[item], standing.values[item]
    standing.values[item] = value
    if value >= standing.peaks[shelf]:
        standing.peaks[shelf] = value
        standing.top = max(standing.top, value)
    elif old == standing.peaks[shelf]:
        _find_peak(standing, shelves, shelf)


@inner
def _find_peak(standing: Standing, shelves: Shelves, shelf: int) -> None:
    peak = -np.inf
    for item in cells(shelves.items, shelf):
        peak = max(peak, standing.values[item])
    standing.top_fell |= peak < standing.peaks[shelf] and standing.peaks[shelf] == standing.top
    standing.peaks[shelf] = peak
    standing.top = max(standing.top, peak)


@inner
def _settle_top(standing: Standing, shelves: Shelves) -> None:
    if standing.top_fell:
        top = -np.inf
        for peak in first(standing.peaks, shelves.count):
            top = max(top, peak)
        standing.top, standing.top_fell = top, 0


@inner
def _reset(standing: Standing) -> None:
    for values in (standing.values, standing.peaks):
        for index in range(len(values)):
            values[index] = -np.inf
    standing.top = -np.inf
