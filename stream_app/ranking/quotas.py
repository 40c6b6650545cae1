"""Which of the offered items take a list's places.

Each value of a name in `max_per` has a quota of places. So has each group and each item, of one place.
"""

from collections import Counter
from collections.abc import Iterator
from math import floor
from typing import Any

import numpy as np

from stream_app.contract.filters import Condition
from stream_app.contract.messages import MAX_DEPTH
from stream_app.model.arrays import starts_of
from stream_app.model.attributes import EXACT_BELOW
from stream_app.model.compiling import compiled, helper
from stream_app.model.index import Index
from stream_app.ranking.batch import Batch
from stream_app.ranking.pairs import Pairs

_COUNT = np.dtype(np.int32)
# For some items: how many values each has, a number for each of those, and how many numbers there are.
Values = tuple[np.ndarray, np.ndarray, int]


def lay_out(
    batch: Batch, pairs: Pairs, ranked_lengths: np.ndarray, may_draw_more: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the pairs that are listed, in order, and which lists stopped for want of draws.

    Each request's first pairs are the algorithm's, and the rest are those drawn for `explore`.
    """
    quotas, lengths, values, first_free = [], [], [], 0
    for its_quotas, (its_lengths, its_values, value_count) in _limited(batch, pairs.items):
        quotas.append(its_quotas)
        lengths.append(its_lengths)
        values.append(its_values + np.int64(first_free))
        first_free += value_count
    rules = np.array(quotas), starts_of(np.concatenate(lengths)), np.concatenate(values)
    shares = np.array([query.explore for query in batch.queries], np.float64)
    used = batch.state.scratch.zeros(first_free, _COUNT)
    return _lay_out(pairs.starts, ranked_lengths, may_draw_more, counts, shares, *rules, used)


def still_open(batch: Batch, request: int, listed: np.ndarray) -> np.ndarray:
    """Whether each item is eligible, and has room in a list that holds these."""
    catalogue, mask = batch.state.catalogue, batch.eligible.mask(request)
    mask[listed] = False
    for group in map(catalogue.attributes.groups.get, listed.tolist()):
        if group is not None:
            mask[catalogue.attributes.variants.items_with(group)] = False
    for name, most in (batch.queries[request].max_per or {}).items():
        counted = Counter(value for item in listed.tolist() for value in catalogue.values_of(item, name))
        if full := sorted(value for value, count in counted.items() if count == most):
            mask &= batch.context.filters.mask((Condition(name, "in", tuple(full), is_negated=True),))
    return mask


def _limited(batch: Batch, items: np.ndarray) -> Iterator[tuple[list[int], Values]]:
    """For each thing that is limited: each request's quota, and the items' values."""
    catalogue, once = batch.state.catalogue, [1] * len(batch)
    yield once, (np.ones(len(items), np.int64), items, batch.context.slot_count)
    if catalogue.attributes.groups:
        yield once, _terms(catalogue.attributes.variants, items)
    max_pers = [query.max_per or {} for query in batch.queries]
    for name in set[str]().union(*max_pers):
        quotas = [min(max_per.get(name, MAX_DEPTH), MAX_DEPTH) for max_per in max_pers]
        if name == "categories":
            yield quotas, _terms(catalogue.concepts, items)
            continue
        column = catalogue.attributes.column(name)
        if column.index.slots:
            yield quotas, _terms(column.index, items)
        if "number" in catalogue.attributes.sorts[name]:
            is_plain = np.abs(numbers := column.numbers[items]) < EXACT_BELOW
            distinct, values = np.unique(numbers[is_plain], return_inverse=True)
            yield quotas, (is_plain.astype(np.int64), values, len(distinct))


def _terms(index: Index[Any], items: np.ndarray) -> Values:
    lengths, cells = index.vectors.gather(items)
    return lengths, cells["slot"], len(index.terms)


@helper
def _has_room(
    place: int, quotas: np.ndarray, starts: np.ndarray, values: np.ndarray, used: np.ndarray
) -> bool:
    place_count = (len(starts) - 1) // len(quotas)
    for rule in range(len(quotas)):
        run = rule * place_count + place
        for index in range(starts[run], starts[run + 1]):
            if used[values[index]] >= quotas[rule]:
                return False
    return True


@compiled
def _lay_out(
    starts: np.ndarray,
    ranked_lengths: np.ndarray,
    may_draw_more: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    quotas: np.ndarray,
    value_starts: np.ndarray,
    values: np.ndarray,
    used: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`values` has a run for each rule and pair, rule by rule. What is turned away once is never let in."""
    places, needs_draws, count = np.empty(starts[-1], np.int64), np.zeros(len(counts), np.bool_), 0

    def add(place: int, change: int) -> None:
        for run in range(place, len(value_starts) - 1, starts[-1]):
            for index in range(value_starts[run], value_starts[run + 1]):
                used[values[index]] += change

    for request in range(len(counts)):
        first, share, its_quotas = count, shares[request], quotas[:, request]
        ranked, ranked_end = starts[request], starts[request] + ranked_lengths[request]
        drawn, drawn_end = ranked_end, starts[request + 1]
        for taken in range(counts[request]):
            explores = floor((taken + 1) * share + 0.5) > floor(taken * share + 0.5)
            while (
                explores
                and drawn < drawn_end
                and not _has_room(drawn, its_quotas, value_starts, values, used)
            ):
                drawn += 1
            while ranked < ranked_end and not _has_room(ranked, its_quotas, value_starts, values, used):
                ranked += 1
            if explores and drawn < drawn_end:
                places[count] = drawn
            elif explores and may_draw_more[request]:
                needs_draws[request] = True
                break
            elif ranked < ranked_end:
                places[count] = ranked
            else:
                break
            add(places[count], 1)
            count += 1
        for index in range(first, count):
            add(places[index], -1)
    return places[:count], needs_draws
