"""The measures of a list, and their means over many."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import log2
from typing import Any

ESTABLISHED_FROM = 5
NEW, ESTABLISHED = "new_users", "established_users"

# One algorithm's results: a number for each measure, or the same for a part of the users.
Figures = dict[str, Any]


def group_of(rating_count: int) -> str:
    return NEW if rating_count < ESTABLISHED_FROM else ESTABLISHED


def hit_places(listed: Sequence[str], relevant: Collection[str]) -> list[int]:
    return [place for place, item_id in enumerate(listed) if item_id in relevant]


def ndcg(places: Sequence[int], relevant_count: int, n: int) -> float:
    """Normalised discounted cumulative gain of hits at `places`, counted from 0, in a list of `n`."""
    return _gain(places) / _gain(range(min(relevant_count, n))) if places else 0.0


def _gain(places: Iterable[int]) -> float:
    return sum(1 / log2(place + 2) for place in places)


class Means:
    """Named measures, each averaged over the values that it was given."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._counts: defaultdict[str, int] = defaultdict(int)

    def add(self, measure: str, total: float, count: int = 1) -> None:
        self._sums[measure] += total
        self._counts[measure] += count

    def __or__(self, other: "Means") -> "Means":
        both = Means()
        for means in (self, other):
            for measure, total in means._sums.items():
                both.add(measure, total, means._counts[measure])
        return both

    def figures(self) -> Figures:
        """A measure that had no values is left out."""
        return {measure: self._sums[measure] / count for measure, count in self._counts.items() if count}


class Scorecard:
    """One algorithm's measures, for all users and for the new and the established ones apart."""

    def __init__(self, n: int) -> None:
        self._n = n
        self.groups = {NEW: Means(), ESTABLISHED: Means()}
        self._list_counts = dict.fromkeys(self.groups, 0)
        self._listed: set[str] = set()

    def add_list(self, group: str, listed: Sequence[str], relevant: Collection[str]) -> int:
        """Count a list, and return its number of hits."""
        places = hit_places(listed, relevant)
        self.groups[group].add("hit_rate", bool(places))
        self.groups[group].add("ndcg", ndcg(places, len(relevant), self._n))
        self._list_counts[group] += 1
        self._listed.update(listed)
        return len(places)

    def figures(self, item_count: int) -> Figures:
        return {
            **(self.groups[NEW] | self.groups[ESTABLISHED]).figures(),
            "coverage": len(self._listed) / item_count,
            "lists": sum(self._list_counts.values()),
            **{
                group: {**means.figures(), "lists": self._list_counts[group]}
                for group, means in self.groups.items()
            },
        }
