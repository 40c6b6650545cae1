"""`explain`: naming the parts of a score that are large."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_app.contract.messages import Reason
from stream_app.model.timelines import IS_ENGAGED, IS_LIKED
from stream_app.ranking.batch import Batch
from stream_app.ranking.pairs import Pairs
from stream_app.ranking.profiles import SEED, Opinions

_MOST_ITEMS_NAMED = 3
# A reason is left out if it adds less than this share of what the largest of its sort adds.
_SLIGHT = 0.2


class Part(NamedTuple):
    """For each pair: what one part of its score comes to, and the reasons that stand for that part."""

    amounts: np.ndarray
    reasons: list[list[Reason]]


def total_of(terms: dict[str, np.ndarray]) -> np.ndarray:
    return np.sum(list(terms.values()), axis=0)


def plain_part(amounts: np.ndarray, reason: Reason) -> Part:
    return Part(amounts, [[reason]] * len(amounts))


def largest_parts(parts: Sequence[Part]) -> list[list[Reason]]:
    """Each pair's reasons, largest part first."""
    amounts = np.array([part.amounts for part in parts]).T
    is_large = (amounts > np.maximum(0, _SLIGHT * amounts.max(axis=1, keepdims=True))).tolist()
    return [
        _distinct(
            [reason for part in order if is_large[place][part] for reason in parts[part].reasons[place]]
        )
        for place, order in enumerate(np.argsort(-amounts, kind="stable").tolist())
    ]


def _distinct(reasons: list[Reason]) -> list[Reason]:
    """Two parts may name the same item."""
    return [reason for place, reason in enumerate(reasons) if reason not in reasons[:place]]


def largest_contributors(
    batch: Batch,
    opinions: Opinions,
    givers: np.ndarray,
    takers: np.ndarray,
    amounts: np.ndarray,
    pairs: Pairs,
) -> list[list[Reason]]:
    """For each pair, the user's other items that added most to its score.

    The opinion at the place `givers[k]` added `amounts[k]` to the pair at the place `takers[k]`.
    """
    reasons: list[list[Reason]] = [[] for _ in range(len(pairs))]
    amounts = amounts * (opinions.pairs.items[givers] != pairs.items[takers])
    largest, order, requests = np.zeros(len(pairs)), np.lexsort((givers, -amounts)), pairs.requests
    np.maximum.at(largest, takers, amounts)
    order, named = order[amounts[order] > _SLIGHT * largest[takers[order]]], dict[int, Reason]()
    for giver, taker in zip(givers[order].tolist(), takers[order].tolist(), strict=True):
        if len(reasons[taker]) < _MOST_ITEMS_NAMED:
            if giver not in named:
                named[giver] = _naming(
                    batch, requests[taker], opinions.pairs.items[giver], opinions.stamps[giver]
                )
            reasons[taker].append(named[giver])
    return reasons


def _naming(batch: Batch, request: int, item: int, stamp: int) -> Reason:
    item_id, title = batch.state.items.ids[item], batch.state.catalogue.titles[item]
    if stamp & IS_ENGAGED:
        return Reason(
            "interacted", item_id, title=title, interaction=batch.profiles.strongest_kind(request, item)
        )
    return Reason("seed" if stamp == SEED else "liked" if stamp & IS_LIKED else "rated", item_id, title=title)
