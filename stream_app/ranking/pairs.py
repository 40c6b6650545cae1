"""Pairs of a request and an item: the flat arrays that every stage takes and gives."""

from functools import cached_property
from threading import local

import numpy as np

from stream_app.model.arrays import Scratch, spans, starts_of
from stream_app.model.compiling import compiled, int64
from stream_app.model.lists import Lists


class _PerThread(local, Scratch):
    """Loops run without the interpreter's lock, so threads must not share their zeros."""


_scratch = _PerThread()


class Pairs:
    """Request r has `items[starts[r] : starts[r + 1]]`. An item is its slot in the model.

    Whatever is known of the pairs, such as their scores, is an array as long as `items`.
    """

    def __init__(self, starts: np.ndarray, items: np.ndarray) -> None:
        self.starts, self.items, self.lengths = starts, items, starts[1:] - starts[:-1]

    def __len__(self) -> int:
        return len(self.items)

    @staticmethod
    def from_lists(lists: list[np.ndarray]) -> "Pairs":
        return Pairs(starts_of(np.fromiter(map(len, lists), np.int64)), np.concatenate(lists, dtype=np.int64))

    @staticmethod
    def none(request_count: int) -> "Pairs":
        return Pairs(np.zeros(request_count + 1, np.int64), np.zeros(0, np.int64))

    @cached_property
    def requests(self) -> np.ndarray:
        """Each pair's request."""
        return self.spread(np.arange(len(self.starts) - 1))

    @property
    def ranks(self) -> np.ndarray:
        """Each pair's place among those of its request, from 0."""
        return np.arange(len(self.items)) - self.spread(self.starts[:-1])

    def spread(self, by_request: np.ndarray) -> np.ndarray:
        """A value for each request, as one for each pair."""
        return by_request.repeat(self.lengths, axis=-1)

    def take(self, places: np.ndarray) -> "Pairs":
        """The pairs at these places, which rise from one request to the next."""
        return Pairs(places.searchsorted(self.starts), self.items[places])

    def of(self, requests: np.ndarray) -> tuple["Pairs", np.ndarray]:
        """The pairs of these requests, which are numbered afresh, and the places that they had."""
        lengths = self.lengths[requests]
        places = spans(self.starts[requests], lengths)
        return Pairs(starts_of(lengths), self.items[places]), places

    def expand(self, lengths: np.ndarray, items: np.ndarray) -> "Pairs":
        """Put in place of each pair as many of these items as its length."""
        return Pairs(starts_of(lengths)[self.starts], items.astype(np.int64))

    def summed(self, values: np.ndarray, largest: bool = False) -> tuple["Pairs", np.ndarray]:
        """Each distinct pair once, with the sum of its values or else the largest of them."""
        starts, items, sums = _summed(self.starts, self.items, values, largest, _zeros_for(self.items))
        return Pairs(starts, items), sums

    def distinct(self) -> "Pairs":
        return self.summed(np.zeros(len(self)))[0]

    def matches(self, few: "Pairs") -> tuple[np.ndarray, np.ndarray]:
        """The places, here and there, of the pairs that are also among a few distinct ones."""
        return _matches(self.starts, self.items, few.starts, few.items, _zeros_for(few.items))

    def links_to(self, others: "Pairs", rows: Lists) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each link from one of these items to a distinct other: its place here, in its row, there."""
        zeros = _zeros_for(others.items)
        return _links(self.starts, self.items, rows.heads, rows.cells, others.starts, others.items, zeros)

    def values_at(self, wanted: "Pairs", values: np.ndarray) -> np.ndarray:
        """The values of these distinct pairs, looked up for distinct others, which get 0 if absent."""
        here, there = self.matches(wanted)
        found = np.zeros(len(wanted))
        found[there] = values[here]
        return found

    def values_of(self, many: "Pairs", values: np.ndarray) -> np.ndarray:
        """The same for pairs that need not be distinct."""
        there, here = many.matches(self)
        found = np.zeros(len(many), values.dtype)
        found[there] = values[here]
        return found

    def places_not_in(self, few: "Pairs") -> np.ndarray:
        is_new = np.ones(len(self), np.bool_)
        is_new[self.matches(few)[0]] = False
        return is_new.nonzero()[0]


def joined(parts: list[Pairs]) -> tuple[Pairs, np.ndarray]:
    """Each request's pairs from one part after another, and their places in the parts laid end to end."""
    places = np.concatenate([part.requests for part in parts]).argsort(kind="stable")
    starts = sum((part.starts for part in parts[1:]), parts[0].starts)
    return Pairs(starts, np.concatenate([part.items for part in parts])[places]), places


def _zeros_for(items: np.ndarray) -> np.ndarray:
    """One for each of the items, and a last one that stands for all higher slots."""
    return _scratch.zeros(int(items.max(initial=0)) + 2, np.dtype(np.uint32))


@compiled
def _summed(
    starts: np.ndarray, items: np.ndarray, values: np.ndarray, largest: bool, number_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`number_of` holds an item's place in the result, plus one, while its request is at hand."""
    new_starts = np.empty(len(starts), np.int64)
    distinct, sums = np.empty(len(items), np.int64), np.empty(len(items))
    count = new_starts[0] = 0
    for request in range(len(starts) - 1):
        for place in range(starts[request], starts[request + 1]):
            item, value = items[place], values[place]
            number = number_of[item]
            if number:
                sums[number - 1] = max(sums[number - 1], value) if largest else sums[number - 1] + value
            else:
                distinct[count], sums[count] = item, value
                count += 1
                number_of[item] = count
        for item in distinct[new_starts[request] : count]:
            number_of[item] = 0
        new_starts[request + 1] = count
    return new_starts, distinct[:count], sums[:count]


@compiled
def _matches(
    starts: np.ndarray,
    items: np.ndarray,
    few_starts: np.ndarray,
    few_items: np.ndarray,
    number_of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    here, there, count = np.empty(len(items), np.int64), np.empty(len(items), np.int64), 0
    for request in range(len(starts) - 1):
        for place in range(few_starts[request], few_starts[request + 1]):
            number_of[few_items[place]] = place + 1
        for place in range(starts[request], starts[request + 1]):
            number = int64(number_of[min(np.uint64(items[place]), np.uint64(len(number_of) - 1))])
            here[count], there[count] = place, number - 1
            count += number > 0
        for item in few_items[few_starts[request] : few_starts[request + 1]]:
            number_of[item] = 0
    return here[:count], there[:count]


@compiled
def _links(
    starts: np.ndarray,
    items: np.ndarray,
    heads: np.ndarray,
    links: np.ndarray,
    other_starts: np.ndarray,
    others: np.ndarray,
    number_of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most, count = 0, 0
    for item in items:
        most += heads[item].length
    here, in_row, there = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    for request in range(len(starts) - 1):
        if starts[request] == starts[request + 1] or other_starts[request] == other_starts[request + 1]:
            continue
        for place in range(other_starts[request], other_starts[request + 1]):
            number_of[others[place]] = place + 1
        for origin in range(starts[request], starts[request + 1]):
            head = heads[items[origin]]
            for link in range(np.uint64(head.start), np.uint64(head.start + head.length)):
                number = int64(
                    number_of[min(np.uint64(links[link].neighbour), np.uint64(len(number_of) - 1))]
                )
                if number:
                    here[count], in_row[count], there[count] = origin, int64(link) - head.start, number - 1
                    count += 1
        for place in range(other_starts[request], other_starts[request + 1]):
            number_of[others[place]] = 0
    return here[:count], in_row[:count], there[:count]
