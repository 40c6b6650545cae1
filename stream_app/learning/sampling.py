"""Cutting a batch of changes before some of its events, to ask about each while it is still unknown."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import log1p
from random import Random
from typing import NamedTuple

from msgspec.structs import astuple, replace

from stream_app.contract.changes import LIKED, RATING, Changes, Interaction, Opinions
from stream_app.model.state import State

LIKED_FROM = 0.7
_SURE = 1 - 1e-9


class Choice(NamedTuple):
    """A rating in the top 30% of the scale, a like, or an interaction that has any strength."""

    user_id: str
    item_id: str
    time: int


class Sampler:
    """Draws events at random, from a fixed seed. The draw goes on across batches, however those were cut."""

    def __init__(self, state: State) -> None:
        self._state, self._random = state, Random("events")
        # Each event takes −ln(1 − its chance) from this. The one that uses it up is drawn.
        self._left = 0.0

    def split(self, changes: Changes, chance: Callable[[], float]) -> Iterator[tuple[Changes, Choice | None]]:
        """The changes in parts, each with the choice that comes right after it. The last has none."""
        events, start, place = _Events(changes), 0, 0
        while (hazard := -log1p(-min(chance(), _SURE))) * (events.count - place) > self._left:
            place += min(int(self._left / hazard), events.count - place - 1)
            self._left = self._random.expovariate(1)
            if choice := events.choice_at(place, self._state):
                yield events.part(start, place), choice
                start = place
            place += 1
        self._left -= hazard * (events.count - place)
        yield events.part(start, events.count), None


class _Events:
    """Opinions keep their order, which settles ties. The interactions follow them, by time."""

    def __init__(self, changes: Changes) -> None:
        self._changes, self._opinion_count = changes, len(changes.opinions.times)
        self.count = changes.event_count()
        self._is_cut = False

    @cached_property
    def _interactions(self) -> list[tuple[str, Interaction]]:
        flat = [(user_id, each) for user_id, own in self._changes.interactions.items() for each in own]
        return sorted(flat, key=lambda pair: pair[1].time)

    def choice_at(self, place: int, state: State) -> Choice | None:
        if place >= self._opinion_count:
            user_id, event = self._interactions[place - self._opinion_count]
            has_strength = state.kinds.hundredths[state.kinds.number_of(event.kind)] > 0
            return Choice(user_id, event.item_id, event.time) if has_strength else None
        opinions, scale = self._changes.opinions, state.settings.scale
        liking = round((opinions.values[place] - scale.low) / (scale.high - scale.low), 9)
        if opinions.kinds[place] == LIKED or (opinions.kinds[place] == RATING and liking >= LIKED_FROM):
            return Choice(opinions.user_ids[place], opinions.item_ids[place], opinions.times[place])
        return None

    def part(self, start: int, end: int) -> Changes:
        """The first part that is taken also has all that comes before events: erasures, trims and facts."""
        is_first, self._is_cut = not self._is_cut, True
        if is_first and end == self.count:
            return self._changes
        opinions = Opinions(*(column[start:end] for column in astuple(self._changes.opinions)))
        part = replace(self._changes, opinions=opinions, interactions={}) if is_first else Changes(opinions)
        start, end = (max(0, each - self._opinion_count) for each in (start, end))
        for user_id, interaction in self._interactions[start:end]:
            part.interactions.setdefault(user_id, []).append(interaction)
        return part
