"""The rules over a whole list: one item of a group, `max_per`, and the places that go to `explore`.

A list is laid out from its first place on, whatever page is asked for, so pages are disjoint and complete.
The algorithm's ranking is read in rounds, whose depths do not depend on the page. The first ones read its
head. Later ones rank only what the rules still let in, so that a list ends as soon as nothing does.
"""

from typing import NamedTuple

import numpy as np

from stream_app.contract.messages import MAX_DEPTH, Query
from stream_app.model.state import State
from stream_app.ranking import exploring
from stream_app.ranking.batch import Batch, Rank
from stream_app.ranking.ordering import Ranked
from stream_app.ranking.quotas import lay_out, still_open

_FIRST_DEPTH, _SECOND_DEPTH = 20, 100
# Ever deeper, since each round may be spent on the variants of a few products.
_NARROWED_DEPTHS = (_FIRST_DEPTH, _SECOND_DEPTH, *(MAX_DEPTH * 4**power for power in range(4)))


class _Round(NamedTuple):
    """How many items to rank, and how many narrowed rounds there have been, this one included."""

    depth: int = _FIRST_DEPTH
    narrowed: int = 0

    def following(self, listed: int) -> "_Round":
        if not self.narrowed and self.depth == _FIRST_DEPTH:
            return _Round(_SECOND_DEPTH)
        # Rules that turn few items away leave a deep list in the order that it has without them.
        if not self.narrowed and self.depth == _SECOND_DEPTH <= 2 * listed:
            return _Round(MAX_DEPTH)
        return _Round(_NARROWED_DEPTHS[min(self.narrowed, len(_NARROWED_DEPTHS) - 1)], self.narrowed + 1)


def has_rules(state: State, query: Query) -> bool:
    return bool(state.catalogue.attributes.groups or query.max_per or query.boost or query.explore)


def by_rules(batch: Batch, rank: Rank, counts: np.ndarray) -> Ranked:
    draws = exploring.Draws(batch, counts) if any(query.explore for query in batch.queries) else None
    rounds = dict.fromkeys(range(len(batch)), _Round())
    offered = ranked = rank(batch, np.full(len(batch), _FIRST_DEPTH))
    while True:
        lists = _laid_out(batch, offered, draws, counts)
        starts, wanted = lists.pairs.starts.tolist(), counts.tolist()
        last_rounds, rounds, limits = rounds, {}, {}
        for (request, last), found in zip(last_rounds.items(), ranked.pairs.lengths.tolist(), strict=True):
            start, end = starts[request], starts[request + 1]
            if end - start == wanted[request] or found < last.depth:
                continue
            if (mask := still_open(batch, request, lists.pairs.items[start:end])).any():
                rounds[request] = last.following(end - start)
                if rounds[request].narrowed:
                    limits[request] = mask
        if not rounds:
            return lists
        short = np.array(list(rounds))
        ranked = rank(batch.part(short, limits), np.array([each.depth for each in rounds.values()]))
        # What was drawn is drawn again, and comes to the same place.
        offered = lists.take((lists.filled_by != exploring.SOURCE).nonzero()[0]).followed_by(ranked, short)


def _laid_out(batch: Batch, offered: Ranked, draws: exploring.Draws | None, counts: np.ndarray) -> Ranked:
    if not draws:
        no_draws = np.zeros(len(batch), np.bool_)
        return offered.take(lay_out(batch, offered.pairs, offered.pairs.lengths, no_draws, counts)[0])
    while True:
        both = offered.followed_by(draws.drawn, np.arange(len(batch)))
        places, needs_draws = lay_out(batch, both.pairs, offered.pairs.lengths, draws.may_go_on, counts)
        if not needs_draws.any():
            return both.take(places)
        draws.draw_all(needs_draws)
