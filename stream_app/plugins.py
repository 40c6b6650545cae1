"""The door through which algorithms, signals, sources and last steps come in, the built-in ones too.

Each decorator turns a function into a registration. A module that the `plugins` setting names offers those
that it holds at its top level. docs/plugins.md describes the functions. This module loads no numpy.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from stream_app.errors import StreamAppError

Function = Callable[..., Any]


@dataclass(frozen=True)
class Algorithm:
    """`rank(batch, counts)` gives each request's best items. `explain(batch, pairs)` gives their reasons.

    With `from_seeds` a request needs `seed_items`, which stand in for the user's tastes and interests.
    `predicts_with` names the similarity rows from which it predicts ratings, if it does. With `log_odds` its
    scores are logarithms of how likely an item is to be chosen, so a boost adds to them.
    """

    name: str
    rank: Function
    title: str
    about: str
    explain: Function | None = None
    from_seeds: bool = False
    predicts_with: str | None = None
    log_odds: bool = False


@dataclass(frozen=True)
class Signal:
    """`values(batch, pairs)` gives a number for each pair of a request and an item.

    With `per_item` it is `values(context, items)`: the same for everyone, and kept until the item changes.
    One that is the same for everyone but cannot be kept is `impersonal`. With `per_request` it is
    `values(batch)`. Signals with the same `explain` make one part of a score.

    `weight` applies unless the settings give one. With None, only the learned weights read the signal.
    Whatever they learn, a score never falls as a `monotone` signal rises.
    """

    name: str
    values: Function
    weight: float | None = 1.0
    per_item: bool = False
    explain: Function | None = None
    impersonal: bool = False
    per_request: bool = False
    monotone: bool = False


@dataclass(frozen=True)
class Source:
    """`propose(batch, depth)` gives pairs for the shortlist from which a list of this depth is made."""

    name: str
    propose: Function
    learned_only: bool = False


@dataclass(frozen=True)
class LastStep:
    """`revise(query, items)` gives the page of recommendations to send in place of this one."""

    name: str
    revise: Function


def algorithm(name: str | None = None, **options: Any) -> Callable[[Function], Algorithm]:
    """Its name and `title` default to the function's name, and `about` to its docstring's first line."""

    def register(rank: Function) -> Algorithm:
        called, about = name or rank.__name__, (rank.__doc__ or "").strip().partition("\n")[0]
        return Algorithm(called, rank, **{"title": called, "about": about, **options})

    return register


def signal(**options: Any) -> Callable[[Function], Signal]:
    return lambda values: Signal(values.__name__, values, **options)


def source(**options: Any) -> Callable[[Function], Source]:
    return lambda propose: Source(propose.__name__, propose, **options)


def last_step() -> Callable[[Function], LastStep]:
    return lambda revise: LastStep(revise.__name__, revise)


@dataclass
class Registry:
    """Registrations by name, in the order in which they were added."""

    algorithms: dict[str, Algorithm] = field(default_factory=dict)
    signals: dict[str, Signal] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    last_steps: dict[str, LastStep] = field(default_factory=dict)

    @property
    def weighted(self) -> dict[str, Signal]:
        """The signals that the fixed weights read."""
        return {
            name: each
            for name, each in self.signals.items()
            if each.weight is not None and not each.per_request
        }

    def add(self, things: Iterable[object]) -> int:
        """Add those that are registrations, and say how many they are."""
        tables: dict[type, dict[str, Any]] = {
            Algorithm: self.algorithms,
            Signal: self.signals,
            Source: self.sources,
            LastStep: self.last_steps,
        }
        registrations: list[Any] = [each for each in things if type(each) in tables]
        for each in registrations:
            if tables[type(each)].setdefault(each.name, each) is not each:
                raise StreamAppError(f"a plug-in registers the name {each.name}, which is taken")
        return len(registrations)

    def load(self, modules: Iterable[str]) -> None:
        for name in modules:
            try:
                module = import_module(name)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise StreamAppError(f"cannot import the plug-in {name}: {cause}") from error
            if not self.add(vars(module).values()):
                raise StreamAppError(f"the plug-in {name} registers nothing with a decorator like @signal()")
