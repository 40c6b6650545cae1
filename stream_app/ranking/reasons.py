"""`explain`: the rated items, categories and trends that added most to each item's score."""

from math import log1p
from typing import Literal

import numpy as np

from stream_app.messages import Reason
from stream_app.model.compiler import compiled, inner
from stream_app.model.lists import cells
from stream_app.model.timelines import LIKED, ROLE, UNWANTED
from stream_app.ranking import nearness, urpa
from stream_app.ranking.blend import Blend, fill_signals, weights_of
from stream_app.ranking.listing import Listing, placed
from stream_app.ranking.nearness import JUST_NOW, LATELY, TITLE
from stream_app.ranking.popcs import PopCs
from stream_app.ranking.prior import POPULAR
from stream_app.ranking.settings import SIGNALS
from stream_app.ranking.sources import Sources, listed
from stream_app.ranking.urpa import Predictor
from stream_app.ranking.vectors import Vector

_MOST_SOURCES = 3
# A reason is left out if it adds less than this share of what the largest of its sort adds.
_SLIGHT = 0.2
_CREDIT = np.dtype([("amount", "f8"), ("source", "i8")])

# What a part of a score comes to, and the reasons that stand for it.
Part = tuple[float, list[Reason]]


def explain_blend(blend: Blend, listing: Listing, with_prior: bool) -> list[list[Reason]]:
    signals = np.empty((listing.count, len(SIGNALS)))
    fill_signals(blend, listing, signals)
    prior = listing.standings.prior
    weights = prior.active_weights if blend.is_active else prior.away_weights
    terms = signals * weights
    # What any ordinary item gets for its popularity sets no item apart.
    ordinary = weights[POPULAR] * log1p(2 * prior.all_totals / max(1, listing.model.items.known))
    terms[:, POPULAR] = np.maximum(terms[:, POPULAR] - ordinary, 1e-9 * terms[:, POPULAR])
    credits = np.zeros((listing.count, _MOST_SOURCES), _CREDIT)
    _credit_tastes(blend, listing, signals, credits)
    sources, categories = _sources(listing, listing.tastes, credits), _categories(blend.user, listing)
    return [
        _largest(
            (just_now + lately + title, rated),
            (concepts, category),
            (popular * with_prior, [Reason("popular")]),
            ((this_week + today) * with_prior, [Reason("trending")]),
        )
        for (just_now, lately, concepts, title, popular, this_week, today), rated, category in zip(
            terms.tolist(), sources, categories, strict=True
        )
    ]


def explain_popcs(popcs: PopCs, listing: Listing) -> list[list[Reason]]:
    items, standings = listing.items[: listing.count], listing.standings
    cosines = popcs.cosines[standings.items["shelf"][items]].tolist()
    popularity = standings.popularity.values[items].tolist()
    return [
        _largest(
            ((1 - popcs.alpha) * cs, category),
            (popcs.alpha * standings.npop(pop) if pop > 0 else 0, [Reason("popular")]),
        )
        for cs, pop, category in zip(cosines, popularity, _categories(popcs.user, listing), strict=True)
    ]


def explain_urpa(predictor: Predictor, listing: Listing) -> list[list[Reason]]:
    credits = np.zeros((listing.count, _MOST_SOURCES), _CREDIT)
    _credit_scores(predictor, listing, credits)
    return _sources(listing, listing.scores, credits)


def _largest(*parts: Part) -> list[Reason]:
    ordered = sorted(parts, key=lambda part: -part[0])
    enough = max(0, _SLIGHT * ordered[0][0])
    return [reason for amount, reasons in ordered if amount > enough for reason in reasons]


def _sources(listing: Listing, sources: Sources, credits: np.ndarray) -> list[list[Reason]]:
    ids, items, stamps = listing.model.items.ids, sources.entries["item"], sources.entries["stamp"]
    return [
        [
            Reason(_kind(stamps.item(source)), ids[items.item(source)])
            for amount, source in best
            if amount > _SLIGHT * best[0][0]
        ]
        for best in credits.tolist()
    ]


def _kind(stamp: int) -> Literal["rated", "liked", "seed"]:
    return "liked" if stamp & LIKED else "rated" if stamp & ROLE else "seed"


def _categories(user: Vector, listing: Listing) -> list[list[Reason]]:
    nodes = np.empty(listing.count, np.int32)
    _closest_nodes(user, listing, nodes)
    paths = listing.model.items.shelves.node_paths
    stated = {path[: depth + 1] for path in listing.interests.paths for depth in range(len(path))}
    return [
        [Reason("interest" if paths[node] in stated else "category", category=" > ".join(paths[node]))]
        if node >= 0
        else []
        for node in nodes.tolist()
    ]


@compiled
def _closest_nodes(user: Vector, listing: Listing, nodes: np.ndarray) -> None:
    shelves = listing.model.items.shelves
    for place, item in enumerate(placed(listing)):
        nodes[place], most = -1, 0.0
        for concept in cells(shelves.concepts, shelves.of_item[item]):
            amount = user.weights[concept.node] * concept.weight
            if amount > most:
                nodes[place], most = concept.node, amount


@inner
def _credit(credits: np.ndarray, place: int, source: int, amount: float) -> None:
    for rank in range(_MOST_SOURCES):
        held = credits[place, rank]
        if amount > held.amount:
            held.amount, held.source, amount, source = amount, source, held.amount, held.source


@compiled
def _credit_tastes(blend: Blend, listing: Listing, signals: np.ndarray, credits: np.ndarray) -> None:
    """Share each signal among the user's ratings as they share the sum under its logarithm."""
    weights = weights_of(blend, listing)
    for age in range(listing.tastes.count):
        nearness.forget(blend.nearness)
        nearness.add_taste(blend.nearness, listing, age)
        for place, item in enumerate(placed(listing)):
            amount, ratios = 0.0, nearness.ratios(blend.nearness, listing, item)
            for index, signal in enumerate((JUST_NOW, LATELY, TITLE)):
                term = signals[place, signal]
                if ratios[index] > 0 and term > 0:
                    amount += weights[signal] * term * ratios[index] / np.expm1(term)
            _credit(credits, place, age, amount)


@compiled
def _credit_scores(predictor: Predictor, listing: Listing, credits: np.ndarray) -> None:
    for index, source in enumerate(listed(listing.scores)):
        if not source.stamp & UNWANTED:
            urpa.forget(predictor)
            urpa.add_row(predictor, listing, source)
            for place, item in enumerate(placed(listing)):
                _credit(credits, place, index, predictor.sums[item].deviations)
