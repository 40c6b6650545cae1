"""URPA's predicted ratings: Algorithm 1 of its paper. j is one of the user's items, and i a neighbour of it.

    (5)     pop_sim(j, i)  = sim(j, i) − log(I_pop(j))  if nR(j) > T_min, else sim(j, i)
    line 8  mpop_sim(j, i) = pop_sim(j, i) − log(I_pop)  for a penalised mark j; line 11: else pop_sim(j, i)
    (4)     P(u, i)        = mean(u) + Σ (R(u, j) − mean(u)) · mpop_sim(j, i) / Σ |mpop_sim(j, i)|     line 12

sim, equations 2 and 3, is in `model/similarity/urpa.py`. The marks of lines 1 to 3 are among the user's
`scores`, as new ratings. Lines 4 to 6 are `severities` in `penalty.py`. The paper has two things named I_pop:
that of (5) grows with j's popularity, and that of line 6 with the user's dislike of j.
Unless it is `as_printed`, two things differ, and docs/algorithms.md says why:

- pop_sim stops at 0, and is multiplied by the similarity's trust.
- Line 8 adds log(I_pop), times pop_sim over the largest in j's row.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper
from stream_app.model.counting import is_poor
from stream_app.model.lists import cells_of
from stream_app.model.similarity import PAPER
from stream_app.model.similarity.urpa import Urpa
from stream_app.model.timelines import IS_UNWANTED
from stream_app.ranking.batch import Batch
from stream_app.ranking.ordering import rounded
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.penalty import severities
from stream_app.ranking.profiles import Opinions
from stream_app.ranking.reasons import largest_contributors

_SUMS = record(numerator="f8", denominator="f8")


@dataclass
class Predictions:
    """The two sums of equation 4, for each item with a neighbour among its user's; and each user's mean."""

    pairs: Pairs
    numerators: np.ndarray
    denominators: np.ndarray
    means: np.ndarray

    def ratings(self, batch: Batch, pairs: Pairs) -> np.ndarray:
        """(4) and line 13, clipped to the scale. NaN for an item with no neighbour."""
        here, there = self.pairs.matches(pairs)
        ratings = np.full(len(pairs), np.nan)
        ratings[there] = pairs.spread(self.means)[there] + self.numerators[here] / self.denominators[here]
        return rounded(ratings.clip(batch.settings.scale.low, batch.settings.scale.high))


def predict(batch: Batch, as_printed: bool) -> Predictions:
    scores = batch.profiles.scores
    sums = _sums(batch, scores, scores.pairs.starts, as_printed)
    return Predictions(*sums, batch.profiles.means / batch.state.units.per_point)


def explain_predictions(batch: Batch, pairs: Pairs, as_printed: bool) -> list[list[Reason]]:
    """The user's ratings that add most to the numerator of equation 4. A poor one is never a reason."""
    scores = batch.profiles.scores
    scores = scores.take(
        (
            (scores.stamps & IS_UNWANTED == 0) & ~is_poor(scores.stamps, scores.values, batch.state.units)
        ).nonzero()[0]
    )
    neighbours, numerators, _ = _sums(batch, scores, np.arange(len(scores.pairs) + 1), as_printed)
    shown, takers = pairs.of(scores.pairs.requests)
    amounts = neighbours.values_at(shown, numerators)
    return largest_contributors(batch, scores, shown.requests, takers, amounts, pairs)


def _sums(
    batch: Batch, scores: Opinions, starts: np.ndarray, as_printed: bool
) -> tuple[Pairs, np.ndarray, np.ndarray]:
    """Equation 4's sums, over each run of the scores."""
    context, state, items = batch.context, batch.state, scores.pairs.items
    deviations = (scores.values - scores.pairs.spread(batch.profiles.means)) / state.units.per_point
    penalties = batch.settings.unwanted.strength * severities(batch, scores)
    if as_printed:
        # The paper reads the neighbours of i, so j counts for the items in whose rows it is.
        context.rows(PAPER, np.arange(context.slot_count))
        rows = cast(Urpa, context.model.measures[PAPER]).transposed
    else:
        rows = context.rows("urpa", items)
    zeros = state.scratch.zeros(context.slot_count, _SUMS)
    terms = deviations, _log_i_pop(batch, items), penalties
    starts, items, *sums = _sum_rows(starts, items, *terms, rows.heads, rows.cells, as_printed, zeros)
    return Pairs(starts, items), sums[0], sums[1]


def _log_i_pop(batch: Batch, items: np.ndarray) -> np.ndarray:
    """What (5) takes off. The paper leaves its I_pop open; here it is 1 + nR(j) / users."""
    totals, t_min = batch.state.totals, batch.settings.urpa.popular_above
    t_min = totals.scores / max(1, totals.items_with_scores) if t_min is None else t_min
    n_r = batch.state.items.sums["scores"][items]
    return np.where(n_r > t_min, np.log10(1 + n_r / max(1, totals.users_with_scores)), 0)


@helper
def _pop_sim(link: np.record, log_i_pop: float, as_printed: bool) -> float:
    """(5)"""
    return link.sim - log_i_pop if as_printed else max(0.0, link.sim - log_i_pop) * link.trust


@compiled
def _sum_rows(
    rated_starts: np.ndarray,
    rated: np.ndarray,
    deviations: np.ndarray,
    log_i_pops: np.ndarray,
    penalties: np.ndarray,
    heads: np.ndarray,
    links: np.ndarray,
    as_printed: bool,
    all_sums: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """For each request, the items i with a neighbour among its user's, and the two sums of (4) for each."""
    most = 1
    for item in rated:
        most += heads[item].length
    most = min(most, len(rated_starts) * len(all_sums))
    starts, items, count = np.empty(len(rated_starts), np.int64), np.empty(most, np.int64), 0
    numerators, denominators = np.empty(most), np.empty(most)
    for request in range(len(rated_starts) - 1):
        starts[request] = count
        for j in range(rated_starts[request], rated_starts[request + 1]):
            row, deviation, log_i_pop = cells_of(heads, links, rated[j]), deviations[j], log_i_pops[j]
            # Line 8, as mpop_sim = factor · pop_sim − taken_off.
            factor, taken_off = 1.0, penalties[j] if as_printed else 0.0
            if penalties[j] and not as_printed:
                largest = 0.0
                for link in row:
                    largest = max(largest, _pop_sim(link, log_i_pop, as_printed))
                factor += penalties[j] / largest if largest else 0.0
            for link in row:
                item, sums = link.neighbour, all_sums[link.neighbour]
                mpop_sim = factor * _pop_sim(link, log_i_pop, as_printed) - taken_off
                items[np.uint64(count)] = item
                count += (sums.denominator == 0) & (mpop_sim != 0)
                sums.numerator += deviation * mpop_sim  # (4)
                sums.denominator += abs(mpop_sim)
        for place in range(starts[request], count):
            sums = all_sums[items[place]]
            numerators[place], denominators[place] = sums.numerator, sums.denominator
            sums.numerator = sums.denominator = 0
    starts[len(starts) - 1] = count
    return starts, items[:count], numerators[:count], denominators[:count]
