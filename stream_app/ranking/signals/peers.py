"""What people like this user chose, when they were where the user is now. Only the learned weights read it.

The anchors are the user's three newest tastes that are not poor. Each of an anchor's 16 newest raters gives a
stretch of their history, 15 places either way.

    overlap  = the share of the user's recent tastes that is in the stretch, each by affinity(r) · 0.9^a
    vote(i)  = approval(i) · overlap^1.5 / sqrt(d · (its length + 5) · (1 + newer raters / 10))
               where i is d places from the anchor; times 0.7 if it came first
    votes(i) = Σ vote(i) · (1 − distrust / voters), with a distrust of 3 if the anchors have 150 raters

It reads histories and no rows, so it never lags.
"""

from typing import NamedTuple

import numpy as np

from stream_app import plugins
from stream_app.model.peers import ANCHORS, TALLY, count_votes, find_stretches
from stream_app.model.timelines import tidy
from stream_app.model.votes import distrust_among
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part, largest_contributors
from stream_app.ranking.recent import faded, liked_ages, recent_tastes, shares_of

_FLOOR = 0.007


class _Stretches(NamedTuple):
    """`starts` are by taste, and `distrust` by request."""

    starts: np.ndarray
    stretches: np.ndarray
    distrust: np.ndarray


def _name_anchors(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    tastes, found = recent_tastes(batch), _stretches(batch)
    voted, amounts = _count(batch, found.starts, np.zeros(len(tastes)))
    shown, takers = pairs.of(tastes.pairs.requests)
    amounts = voted.values_at(shown, amounts)
    return Part(terms["peers"], largest_contributors(batch, tastes, shown.requests, takers, amounts, pairs))


@plugins.signal(weight=None, explain=_name_anchors)
def peers(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + votes(i) / 0.007)"""
    voted, votes = _votes(batch)
    return np.log(1 + voted.values_at(pairs, votes) / _FLOOR)


@plugins.source(learned_only=True)
def peers_choices(batch: Batch, depth: int) -> Pairs:
    """The items with the most votes."""
    return batch.shortlisted(*_votes(batch), depth)


@once_per_batch
def _votes(batch: Batch) -> tuple[Pairs, np.ndarray]:
    found = _stretches(batch)
    return _count(batch, found.starts[recent_tastes(batch).pairs.starts], found.distrust)


def _count(batch: Batch, starts: np.ndarray, distrust: np.ndarray) -> tuple[Pairs, np.ndarray]:
    state, stretches = batch.state, _stretches(batch).stretches
    tallies = state.scratch.zeros(batch.context.slot_count, TALLY)
    starts, items, votes = count_votes(
        state.histories.cells, state.units, starts, stretches, distrust, tallies
    )
    return Pairs(starts, items), votes


@once_per_batch
def _stretches(batch: Batch) -> _Stretches:
    state, tastes, ages = batch.state, recent_tastes(batch).pairs, liked_ages(batch)
    is_anchor = ages < ANCHORS
    tidy(state.by_item, tastes.items[is_anchor])
    shares, zeros = (
        shares_of(batch, faded(batch, 0.9)),
        state.scratch.zeros(batch.context.slot_count, np.dtype("f4")),
    )
    askers = batch.profiles.users, tastes.starts, tastes.items, shares.astype("f4"), is_anchor
    starts, stretches = find_stretches(state.by_user, state.by_item, *askers, zeros)
    distrust = shares_of(batch, is_anchor * 0.7**ages) * distrust_among(
        state.items.sums["tastes"][tastes.items]
    )
    return _Stretches(starts, stretches, np.bincount(tastes.requests, distrust, len(batch)).astype(float))
