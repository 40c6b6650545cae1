"""What is bought in the same baskets as an item. `ranking/algorithms/baskets.py` has the formula."""

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import compiled, helper, int64
from stream_app.model.interactions import number_in
from stream_app.model.state import State
from stream_app.model.timelines import INTERACTION, Timelines, first_from, kind_of, place_after, tidy, time_of
from stream_app.model.votes import VOTE_FIELDS, add_vote, take_votes

_SUMS = record(**VOTE_FIELDS, last_basket="i8")
# More lines than this on either side are not a basket, but a log without times.
_REACH = 200
_FRESH_BASKETS = 10


def basket_rows(
    state: State, seeds: np.ndarray, gap: int, newest: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each seed, the number of its items, and then all those and together(j, i) / sqrt(baskets(j))."""
    tidy(state.by_item, seeds)
    sums = state.scratch.zeros(len(state.items.hashes), _SUMS)
    known = state.by_user, state.by_item, state.kinds.purchase, gap, newest, sums
    rows = {seed: _row(*known, seed) for seed in set(seeds.tolist())}
    items, weights = ([rows[seed][column] for seed in seeds.tolist()] for column in range(2))
    lengths = np.fromiter(map(len, items), np.int64)
    return lengths, np.concatenate([seeds[:0], *items]), np.concatenate([np.zeros(0), *weights])


@helper
def _is_purchase(entry: np.record, purchase: int) -> bool:
    return kind_of(entry.stamp) == INTERACTION and number_in(int64(entry.value)) == purchase


@compiled
def _row(
    histories: Timelines, raters: Timelines, purchase: int, gap: int, newest: int, sums: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    cells, head, buyers = histories.cells, raters.heads[seed], {int64(-1)}
    items, count = np.empty(min(len(sums), 2 * _REACH * newest), np.int64), 0
    lines = np.empty(2 * _REACH, np.int64)
    for place in range(head.start + head.length - 1, head.start - 1, -1):
        bought = raters.cells[place]
        if not _is_purchase(bought, purchase) or int64(bought.other) in buyers:
            continue
        buyers.add(int64(bought.other))
        history, time, size = histories.heads[bought.other], time_of(bought.stamp), 0
        start, end = history.start, history.start + history.length
        middle = place_after(histories, int64(bought.other), time, seed)
        start, end = (
            max(first_from(cells, start, end, time - gap), middle - _REACH),
            min(end, middle + _REACH),
        )
        for entry in cells[start : first_from(cells, start, end, time + gap + 1)]:
            if (
                _is_purchase(entry, purchase)
                and entry.other != seed
                and sums[entry.other].last_basket != len(buyers)
            ):
                sums[entry.other].last_basket, lines[size] = len(buyers), entry.other
                size += 1
        for item in lines[:size]:
            if not sums[item].total:
                items[count] = item
                count += 1
            add_vote(sums[item], 1 / np.sqrt((size + 1) * (1 + (len(buyers) - 2) / _FRESH_BASKETS)))
        if len(buyers) > newest:
            break
    weights, kept = np.empty(count), 0
    for item in items[:count]:
        items[kept], sums[item].last_basket = item, 0
        weights[kept] = take_votes(sums[item], len(buyers) - 1) / np.sqrt(len(buyers) - 1)
        kept += weights[kept] > 0
    return items[:kept], weights[:kept]
