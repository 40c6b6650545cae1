"""The blend, the default: sources propose a shortlist, and the signals rank it.

    score = Σ weight · signal − blend_factor · the unwanted penalty + ln fading

While the learned weights are in use, their score stands in for the sum, with more sources and signals.
`similar` is the sum for the seeds alone, and what has nothing to do with them is a fill from `popular`.

A list is made in rounds, whose depths do not depend on the page: the best 20 of a small shortlist, up to
place 100 the best of a larger one, and then the best of all eligible items. So pages are disjoint and
complete, and only deep ones read the whole catalogue.
"""

import numpy as np
from msgspec.structs import replace

from stream_app.contract.messages import Reason
from stream_app.plugins import Function
from stream_app.ranking import learned, scoring
from stream_app.ranking.batch import Batch
from stream_app.ranking.fading import faded_items, log_fading
from stream_app.ranking.ordering import Ranked, best, rounded
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.penalty import marks_and_low_ratings, penalties
from stream_app.ranking.reasons import largest_parts

DEPTHS = (20, 100)


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    has_candidates = [query.candidates is not None for query in batch.queries]
    if any(has_candidates):
        # Candidates keep the order of the full list, so they are picked from it, and not shortlisted anew.
        queries = [replace(query, candidates=None) for query in batch.queries]
        unlimited = Batch(batch.context, queries, batch.profiles.from_seeds, batch.limits)
        ranked, has_more = _from_shortlists(unlimited, np.where(has_candidates, DEPTHS[-1], counts))
        ranked = ranked.take(batch.eligible.places_in(ranked.pairs))
    else:
        ranked, has_more = _from_shortlists(batch, counts)
    missing = counts * has_more - ranked.pairs.lengths
    if len(short := (missing > 0).nonzero()[0]):
        rest = batch.part(short)
        ranked = _go_on(ranked, short, rest, rest.eligible.all_pairs(), missing[short], depth=None)
    return ranked


def _from_shortlists(batch: Batch, counts: np.ndarray) -> tuple[Ranked, np.ndarray]:
    """The rounds that have a shortlist. Also says for which requests there may be more eligible items."""
    ranked, has_more = Ranked.none(len(batch)), np.ones(len(batch), np.bool_)
    for depth in DEPTHS:
        missing = np.minimum(counts, depth) * has_more - ranked.pairs.lengths
        if not len(short := (missing > 0).nonzero()[0]):
            break
        rest = batch.part(short)
        pairs = shortlist(rest, depth, learned.net_of(rest) is not None)
        has_more[short] = pairs.lengths >= depth
        ranked = _go_on(ranked, short, rest, pairs, missing[short], depth)
    return ranked, has_more


def _go_on(
    ranked: Ranked, requests: np.ndarray, batch: Batch, pairs: Pairs, counts: np.ndarray, depth: int | None
) -> Ranked:
    """Add so many of the best pairs to the lists of some requests, for which `batch` and `pairs` are."""
    net = learned.net_of(batch)
    scores = learned.scores(net, batch, pairs) if net else scoring.terms(batch, pairs).sum(axis=0)
    unrelated = pairs.take((scores == 0).nonzero()[0]) if batch.profiles.from_seeds else None
    if marks_and_low_ratings(batch).pairs or faded_items(batch)[0]:
        # Sources know nothing of these. What they sink out of this round waits for a wider choice.
        lowest = pairs.spread(_floor(batch, pairs, scores, depth)) if depth else -np.inf
        high = (rounded(scores) >= lowest).nonzero()[0]
        scores[high] += setbacks(batch, pairs.take(high))
        kept = (rounded(scores) >= lowest).nonzero()[0]
        pairs, scores = pairs.take(kept), scores[kept]
    is_first = not len(ranked.pairs) and len(requests) == len(ranked.pairs.lengths)
    if not is_first:
        kept = pairs.places_not_in(ranked.pairs.of(requests)[0])
        pairs, scores = pairs.take(kept), scores[kept]
    more = batch.best(pairs, scores, counts)
    if unrelated:
        more.filled_by[more.pairs.matches(unrelated)[0]] = "popular"
    return more if is_first else ranked.followed_by(more, requests)


def setbacks(batch: Batch, pairs: Pairs) -> np.ndarray | float:
    """What the user's dislikes and ignored impressions add to a score, whatever the weights."""
    penalty = penalties(batch, marks_and_low_ratings(batch), pairs)
    return log_fading(batch, pairs) - batch.settings.unwanted.blend_factor * penalty


def _floor(batch: Batch, pairs: Pairs, scores: np.ndarray, depth: int) -> np.ndarray:
    """Each request's score at twice this depth, or its last. −∞ if its shortlist is all that is eligible."""
    top, places = best(batch.state, pairs, scores, np.full(len(batch), 2 * depth))
    found, is_full = np.full(len(batch), -np.inf), top.lengths >= depth
    found[is_full] = rounded(scores[places[top.starts[1:][is_full] - 1]])
    return found


def shortlist(batch: Batch, depth: int, for_net: bool) -> Pairs:
    """The pairs that any source proposes."""
    return joined(
        proposals(batch, depth, learned_only=False) + (proposals(batch, depth, True) if for_net else [])
    )[0].distinct()


def proposals(batch: Batch, depth: int, learned_only: bool) -> list[Pairs]:
    sources = batch.context.registry.sources.values()
    return [source.propose(batch, depth) for source in sources if source.learned_only == learned_only]


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    if net := learned.net_of(batch):
        terms = learned.terms(net, batch, pairs)
    else:
        names = [signal.name for signal in scoring.signals_of(batch)]
        terms = dict(zip(names, scoring.terms(batch, pairs), strict=True))
    parts: dict[Function, dict[str, np.ndarray]] = {}
    for name, term in terms.items():
        if explain_part := batch.context.registry.signals[name].explain:
            parts.setdefault(explain_part, {})[name] = term
    return largest_parts([explain_part(batch, pairs, terms) for explain_part, terms in parts.items()])
