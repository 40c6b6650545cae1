"""The blend, the default: sources propose a shortlist, and the weighted sum of the signals ranks it.

`similar` is the same for the seeds alone. A list is made in rounds, whose depths do not depend on the page:
the best 20 of a small shortlist, up to place 100 the best of a larger one, and then the best of all eligible
items. So pages are disjoint and complete, and only deep ones read the whole catalogue.
"""

from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from stream_app.messages import Reason
from stream_app.plugins import Function
from stream_app.ranking import scoring
from stream_app.ranking.batch import Batch
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.pairs import Pairs, joined
from stream_app.ranking.reasons import largest_parts
from stream_app.ranking.recent import is_active

DEPTHS = (20, 100)


def rank(batch: Batch, counts: np.ndarray) -> Ranked:
    has_candidates = [query.candidates is not None for query in batch.queries]
    if any(has_candidates):
        # Candidates keep the order of the full list, so they are picked from it, and not shortlisted anew.
        queries = [replace(query, candidates=None) for query in batch.queries]
        unlimited = Batch(batch.context, queries, batch.profiles.from_seeds, batch.limits)
        full = _from_shortlists(unlimited, np.where(has_candidates, DEPTHS[-1], counts))
        ranked = full.take(batch.eligible.places_in(full.pairs))
    else:
        ranked = full = _from_shortlists(batch, counts)
    return _go_on(batch, ranked, counts * (full.pairs.lengths == DEPTHS[-1]), depth=None)


def _from_shortlists(batch: Batch, counts: np.ndarray) -> Ranked:
    pairs = shortlist(batch, DEPTHS[0])
    ranked = batch.best(pairs, scoring.scores(batch, pairs), np.minimum(counts, DEPTHS[0]))
    for reached, depth in pairwise(DEPTHS):
        # A round that fell short of its depth has used up the eligible items.
        ranked = _go_on(batch, ranked, np.minimum(counts, depth) * (ranked.pairs.lengths == reached), depth)
    return ranked


def _go_on(batch: Batch, ranked: Ranked, counts: np.ndarray, depth: int | None) -> Ranked:
    """Lengthen the lists to their counts, from a shortlist of this depth or else from all eligible items."""
    missing = counts - ranked.pairs.lengths
    if not len(short := (missing > 0).nonzero()[0]):
        return ranked
    rest = batch.part(short)
    pairs = shortlist(rest, depth) if depth else rest.eligible.all_pairs()
    pairs = pairs.take(pairs.places_not_in(ranked.pairs.of(short)[0]))
    return ranked.followed_by(rest.best(pairs, scoring.scores(rest, pairs), missing[short]), short)


def shortlist(batch: Batch, depth: int) -> Pairs:
    """The pairs that any source proposes."""
    proposed, _ = joined([source.propose(batch, depth) for source in batch.context.registry.sources.values()])
    return proposed.distinct()


def explain(batch: Batch, pairs: Pairs) -> list[list[Reason]]:
    parts: dict[Function, dict[str, np.ndarray]] = {}
    for signal, term in zip(scoring.signals_of(batch), scoring.terms(batch, pairs), strict=True):
        if signal.explain:
            parts.setdefault(signal.explain, {})[signal.name] = term
    return largest_parts([explain_part(batch, pairs, terms) for explain_part, terms in parts.items()])


def signals_of_list(batch: Batch) -> tuple[list[str], dict[str, np.ndarray], str]:
    """For `tune`: one request's items, each signal's values for them, and which weights apply."""
    pairs = rank(batch, np.array([batch.queries[0].n])).pairs
    names = [signal.name for signal in scoring.signals_of(batch)]
    values = dict(zip(names, scoring.signal_values(batch, pairs), strict=True))
    return batch.item_ids(pairs), values, "active" if is_active(batch)[0] else "away"
