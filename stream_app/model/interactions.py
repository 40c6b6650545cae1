"""Interactions as entries of a timeline. An entry's value holds three numbers:

kind      its number in `Kinds`
strength  in hundredths: in the entry that is in force, the greatest of the user's on that item
tag       from the stated time, by which a second copy is known even if the broker gave it another date
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stream_app.contract.changes import Interaction
from stream_app.contract.dating import MOST_AHEAD, SECOND
from stream_app.contract.kinds import IMPRESSION, PURCHASE, strengths_of
from stream_app.model.compiling import helper, int64
from stream_app.model.timelines import (
    INTERACTION,
    IS_ENGAGED,
    IS_REDATED,
    KIND_SHIFT,
    TIME_SHIFT,
    Stamps,
    time_of,
)
from stream_app.model.units import Units

KINDS = 64
_STRENGTH_SHIFT, _TAG_SHIFT = 6, 13
_STRENGTH, _TAG = 127, 2**18 - 1
# Redis may hold kinds that the settings no longer have. Those beyond the room for them share a number.
_OTHER = KINDS - 1


class Times(NamedTuple):
    """These fields of some interactions, as columns."""

    time: np.ndarray
    stated_later: np.ndarray
    sent_later: np.ndarray

    @classmethod
    def of(cls, interactions: Sequence[Interaction]) -> "Times":
        columns = (map(attrgetter(name), interactions) for name in cls._fields)
        return cls(*(np.fromiter(column, np.int64, len(interactions)) for column in columns))


class Kinds:
    """A kind that the settings do not name has no strength, and is kept as a purchase is."""

    def __init__(self, table: Mapping[str, float]) -> None:
        strengths = strengths_of(table)
        self.names = list(strengths)
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.purchase, self.impression = self.numbers[PURCHASE], self.numbers[IMPRESSION]
        self.weak = [
            name for name in self.names if strengths[name] < strengths[PURCHASE] or name == IMPRESSION
        ]
        self.hundredths, self.is_weak = np.zeros(KINDS, np.int64), np.zeros(KINDS, np.bool_)
        self.hundredths[: len(strengths)] = [round(100 * each) for each in strengths.values()]
        self.is_weak[[self.numbers[name] for name in self.weak]] = True

    def number_of(self, name: str) -> int:
        if name not in self.numbers and len(self.names) < _OTHER:
            self.numbers[name] = len(self.names)
            self.names.append(name)
        return self.numbers.get(name, _OTHER)

    def numbers_of(self, interactions: Sequence[Interaction]) -> np.ndarray:
        names = list(map(attrgetter("kind"), interactions))
        numbers = {name: self.number_of(name) for name in set(names)}
        return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


def entries_of(kinds: np.ndarray, times: Times) -> tuple[np.ndarray, np.ndarray]:
    """Stamps and values."""
    seconds, fractions = np.divmod(times.time + times.stated_later, SECOND)
    # Whole seconds within three days of each other never share a tag.
    tags = (seconds + (fractions * 0x9E3779B1 >> 14)) & _TAG
    stamps = times.time << TIME_SHIFT | INTERACTION << KIND_SHIFT | (times.stated_later != 0) * IS_REDATED
    return stamps, tags << _TAG_SHIFT | kinds


@helper
def number_in(value: Stamps) -> Stamps:
    return value & KINDS - 1


@helper
def with_strength(value: Stamps, hundredths: int) -> Stamps:
    return value & ~(_STRENGTH << _STRENGTH_SHIFT) | hundredths << _STRENGTH_SHIFT


@helper
def value_of(stamp: int, value: int, units: Units) -> int:
    """What an entry in force counts as, in units. A strength is a place on the scale, as a liking is."""
    if stamp & IS_ENGAGED:
        return (
            units.low + int64(units.high - units.low) * (int64(value) >> _STRENGTH_SHIFT & _STRENGTH) // 100
        )
    return int64(value)


@helper
def is_copy(stamp: int, value: int, other_stamp: int, other_value: int) -> bool:
    """Whether two of a user's interactions with an item are the same one."""
    leeway = MOST_AHEAD + SECOND if (stamp | other_stamp) & IS_REDATED else 0
    is_near = abs(time_of(stamp) - time_of(other_stamp)) <= leeway
    return is_near and with_strength(value, 0) == with_strength(other_value, 0)
