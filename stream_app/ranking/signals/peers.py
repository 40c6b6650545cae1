"""What people like this user chose, when they were where the user is now. Only the learned weights read it.

The anchors are the user's five newest tastes that are not poor, numbered k from 0. Each of an anchor's newest
raters gives a stretch of their history, 15 places either way, unless a newer anchor has brought them. Raters
are read until they have cost 700 / sqrt(1 + k), each 8 and the length of their history up to 31.

    overlap   = the share of the user's recent tastes that is in the stretch, each by affinity(r) · 0.9^a
    freshness = 1 / sqrt(1 + newer raters / 10)
    trust(i)  = 1 − the mean distrust of its voters' anchors / i's voters, or 0. At 150 raters that is 3
    votes(i)  = trust(i) · Σ approval(i) · freshness · overlap^1.5 / sqrt(d · (the stretch's length + 5))
                where i is d places from the anchor; times 0.7 if it came first
    next(i)   = trust(i) · Σ approval(i) · freshness · 0.5^k / d², where i came 1 or 2 places after

They read histories and no rows, so they never lag.
"""

import numpy as np

from stream_app import plugins
from stream_app.model.peers import ANCHORS, NEXT, TALLY, VOTERS, VOTES, count_votes, find_stretches
from stream_app.model.timelines import tidy
from stream_app.model.votes import distrust_among
from stream_app.ranking.batch import Batch, once_per_batch
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.reasons import Part, largest_contributors, total_of
from stream_app.ranking.recent import faded, liked_ages, recent_tastes, shares_of
from stream_app.ranking.table import Table


def _name_anchors(batch: Batch, pairs: Pairs, terms: dict[str, np.ndarray]) -> Part:
    tastes, (starts, stretches) = recent_tastes(batch), _stretches(batch)
    # The votes of each anchor alone, all trusted, since they only share out what the signals came to.
    stretches = stretches.copy()
    stretches["distrust"] = 0
    shown, takers = pairs.of(tastes.pairs.requests)
    amounts = _count(batch, starts, stretches).at(shown)[VOTES]
    return Part(total_of(terms), largest_contributors(batch, tastes, shown.requests, takers, amounts, pairs))


@plugins.signal(weight=None, explain=_name_anchors)
def peers(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + votes(i) / 0.007)"""
    return np.log(1 + _votes(batch).at(pairs)[VOTES] / 0.007)


@plugins.signal(weight=None, explain=_name_anchors)
def many_peers(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + trust(i) · i's voters)"""
    return np.log(1 + _votes(batch).at(pairs)[VOTERS])


@plugins.signal(weight=None, explain=_name_anchors)
def peers_next(batch: Batch, pairs: Pairs) -> np.ndarray:
    """ln(1 + next(i) / 0.2)"""
    return np.log(1 + _votes(batch).at(pairs)[NEXT] / 0.2)


@plugins.source(learned_only=True)
def peers_choices(batch: Batch, depth: int) -> Pairs:
    """The items with the highest votes(i) · voters."""
    votes = _votes(batch)
    return batch.shortlisted(
        votes.pairs, np.log(votes.values[VOTES] * votes.values[VOTERS] + 1e-30), 3 * depth // 2
    )


@once_per_batch
def _votes(batch: Batch) -> Table:
    starts, stretches = _stretches(batch)
    return _count(batch, starts[recent_tastes(batch).pairs.starts], stretches)


def _count(batch: Batch, starts: np.ndarray, stretches: np.ndarray) -> Table:
    state = batch.state
    tallies = state.scratch.zeros(batch.context.slot_count, TALLY)
    starts, items, values = count_votes(state.histories.cells, state.units, starts, stretches, tallies)
    return Table(Pairs(starts, items), values)


@once_per_batch
def _stretches(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    state, tastes, ages = batch.state, recent_tastes(batch).pairs, liked_ages(batch)
    tidy(state.by_item, tastes.items[ages < ANCHORS])
    shares = shares_of(batch, faded(batch, 0.9)).astype("f4")
    distrust = distrust_among(state.items.sums["tastes"][tastes.items])
    askers = batch.profiles.users, tastes.starts, tastes.items, shares, ages, distrust
    zeros = state.scratch.zeros(batch.context.slot_count, shares.dtype)
    return find_stretches(state.by_user, state.by_item, *askers, zeros)
