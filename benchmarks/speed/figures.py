"""What scenarios find: figures with their spread and target, costs, and curves of latency against load."""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
from msgspec import Struct


class WorkNotDone(Exception):
    """What was timed did not do its job, so the time means nothing."""


def verify(holds: object, otherwise: str) -> None:
    if not holds:
        raise WorkNotDone(otherwise)


class Spread(Struct, frozen=True):
    """A value, and the lowest and highest that its repeats gave."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, repeats: Iterable[float]) -> Self:
        values = [float(value) for value in repeats]
        return cls(float(np.median(values)), min(values), max(values))

    @classmethod
    def once(cls, value: float) -> Self:
        return cls.of([value])

    @classmethod
    def of_percentile(cls, samples: np.ndarray, percent: float, stretches: int) -> Self:
        """The percentile of one unbroken run, whose consecutive stretches stand for repeats."""
        parts = [percentile(part, percent) for part in np.array_split(samples, stretches)]
        return cls(percentile(samples, percent), min(parts), max(parts))

    def __truediv__(self, other: "Spread") -> "Spread":
        """The ratio, spread from the least to the most favourable pairing of repeats."""
        return Spread(self.value / other.value, self.low / other.high, self.high / other.low)


def percentile(samples: np.ndarray, percent: float) -> float:
    """Always one of the samples, and the higher of two that are as near."""
    return float(np.percentile(samples, percent, method="higher"))


class Figure(Struct, tag=True):
    """A measurement. Its bounds are on the ratio where there is a baseline, and else on the value."""

    name: str
    unit: str
    measured: Spread
    baseline_name: str | None = None
    baseline: Spread | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> Spread | None:
        return self.measured / self.baseline if self.baseline else None

    @property
    def met(self) -> bool | None:
        judged = (self.ratio or self.measured).value
        if self.at_least is not None:
            return judged >= self.at_least
        return None if self.at_most is None else judged <= self.at_most


class Cost(Struct, tag=True):
    """What each process spent on `count` things."""

    name: str
    count: int
    seconds: float
    cpu_seconds: dict[str, float]
    aof_bytes: int


class Curve(Struct, tag=True):
    name: str
    rates: list[int] = []
    median_ms: list[float] = []
    p99_ms: list[float] = []


class Skipped(Struct, tag=True):
    name: str
    reason: str


class Failed(Struct, tag=True):
    name: str
    reason: str


Finding = Figure | Cost | Curve | Skipped | Failed
Findings = Iterator[Finding]
