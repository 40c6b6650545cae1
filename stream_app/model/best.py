"""Choosing the best few of many scored items. Ties go to the more popular item, and then by its hash."""

import numpy as np

from stream_app.model.compiling import helper

_MOST_BUCKETS = 1024


@helper
def best_places(
    items: np.ndarray, scores: np.ndarray, limit: int, popularity: np.ndarray, hashes: np.ndarray
) -> np.ndarray:
    """The places of the `limit` highest scores, best first. A score of −∞ is never chosen.

    With an empty `popularity`, ties go by the hash alone.
    """
    contenders = _contenders(scores, limit)
    # An insertion sort, in place. It has little to do, as the contenders are nearly in order.
    count = 0
    for place in contenders:
        score, item, rank = scores[place], items[place], count
        while rank > 0 and score >= scores[contenders[rank - 1]]:
            if score == scores[contenders[rank - 1]]:
                rival = items[contenders[rank - 1]]
                lead = popularity[item] - popularity[rival] if len(popularity) else 0
                if lead < 0 or (lead == 0 and hashes[item] > hashes[rival]):
                    break
            contenders[rank] = contenders[rank - 1]
            rank -= 1
        contenders[rank] = place
        count = min(count + 1, limit)
    return contenders[:count]


@helper
def _contenders(scores: np.ndarray, limit: int) -> np.ndarray:
    """A bucket sort, which stops after the bucket in which it reaches the limit."""
    highest, lowest = -np.inf, np.inf
    for score in scores:
        highest = score if score > highest else highest
        lowest = score if -np.inf < score < lowest else lowest
    buckets = min(len(scores), _MOST_BUCKETS)
    per_score = (buckets - 1) / max(highest - lowest, 1e-300)
    starts = np.zeros(buckets + 1, np.int64)
    for score in scores:
        if score > -np.inf:
            starts[np.uint32((highest - score) * per_score)] += 1
    taken = count = 0
    while taken < buckets and count < limit:
        starts[taken], count = count, count + starts[taken]
        taken += 1
    contenders = np.empty(count, np.int64)
    for place in range(len(scores)):
        if scores[place] > -np.inf and (highest - scores[place]) * per_score < taken:
            bucket = np.uint32((highest - scores[place]) * per_score)
            contenders[starts[bucket]] = place
            starts[bucket] += 1
    return contenders
