"""How well items go with a user's recent ratings. `ranking/nearness.py` defines near(i; q) and words(i)."""

import numpy as np

from stream_app import plugins
from stream_app.ranking.batch import Batch
from stream_app.ranking.nearness import (
    JUST_NOW,
    LATELY,
    by_taste,
    near_last,
    nearness,
    shared_words,
    visit_words,
)
from stream_app.ranking.ordering import best
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part, largest_contributors, total_of
from stream_app.ranking.recent import faded, liked_ages, recent_tastes
from stream_app.ranking.scoring import priors
from stream_app.ranking.signals.fans import share_of_rows

# The overlap of one word that 16 titles have, or of two that 64 have.
_ALIKE = 0.25


def _name_ratings(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    """Share each signal among the user's ratings as they share the sum under its logarithm."""
    givers, takers, (just_now, lately, words) = by_taste(batch, pairs)
    sums = {
        "just_now": just_now,
        "lately": lately,
        "after_last": just_now * (liked_ages(batch)[givers] == 0),
        "title": words,
    }
    shares = {
        name: terms[name][takers] * values / np.maximum(np.bincount(takers, values)[takers], 1e-300)
        for name, values in sums.items()
        if name in terms
    }
    # One everyday word in common makes no sense to a reader, so it is a reason only for want of any other.
    is_slight = words < _ALIKE * faded(batch, batch.settings.blend.just_now_decay)[givers]
    shares["title"][is_slight] *= 1e-3
    amounts = total_of(shares)
    reasons = largest_contributors(batch, recent_tastes(batch), givers, takers, amounts, pairs)
    return Part(np.bincount(takers, amounts, len(pairs)), reasons)


@plugins.signal(explain=_name_ratings, monotone=True)
def just_now(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + near(i; just_now_decay) / (near_floor · its largest value for this user))"""
    return _levelled(batch, pairs, JUST_NOW)


@plugins.signal(explain=_name_ratings, monotone=True)
def lately(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + near(i; lately_decay) / (near_floor · its largest value for this user))"""
    return _levelled(batch, pairs, LATELY)


@plugins.signal(explain=_name_ratings, monotone=True)
def title(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + words(i) / title_floor)"""
    titled, words = shared_words(batch)
    return np.log(1 + titled.values_at(pairs, words) / batch.settings.blend.title_floor)


@plugins.signal(weight=None, explain=_name_ratings, monotone=True)
def after_last(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + near(i; q) / 0.004), from the newest taste that is not poor alone"""
    return np.log(1 + near_last(batch).at(pairs)[JUST_NOW] / 0.004)


@plugins.signal(weight=None)
def theme(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + visit_words(i) / 0.01)"""
    return np.log(1 + visit_words(batch, pairs) / 0.01)


@plugins.source()
def neighbours(batch: Batch, depth: int) -> Pairs:
    """The near items that have the highest just_now, lately and prior together."""
    near, weights = nearness(batch), batch.settings.blend.active
    rough_scores = (weights.just_now + weights.lately) / 2 * np.log(near.product) + priors(batch, near.pairs)
    return _best_near(batch, rough_scores, 3 * depth)


@plugins.source()
def alike_titles(batch: Batch, depth: int) -> Pairs:
    """The items whose titles share the most."""
    return batch.shortlisted(*shared_words(batch), depth)


@plugins.source(learned_only=True)
def nearest(batch: Batch, depth: int) -> Pairs:
    """The items with the highest `lately`, however they stand."""
    return _best_near(batch, nearness(batch).values[LATELY].astype(np.float64), 2 * depth)


def _best_near(batch: Batch, scores: np.ndarray, count: int) -> Pairs:
    """Without filters, all near items are eligible."""
    pairs = nearness(batch).pairs
    if batch.eligible.has_filters:
        return batch.shortlisted(pairs, scores, count)
    return best(batch.state, pairs, scores, np.full(len(batch), count))[0]


def _levelled(batch: Batch, pairs: Pairs, which: int) -> np.ndarray:
    near, floor = nearness(batch), batch.settings.blend.near_floor
    return np.log(1 + near.at(pairs)[which] / pairs.spread(floor * near.largest[which])) * share_of_rows(
        batch, pairs
    )
