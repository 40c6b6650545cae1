"""The range that ratings come in."""

from dataclasses import dataclass

from stream_app.errors import InvalidMessage

# Popularity is summed in whole millionths of a rating point, so that sums never drift.
POPULARITY_UNIT = 1_000_000
_LARGEST_END = 10_000


@dataclass(frozen=True, slots=True)
class Scale:
    low: float = 0.0
    high: float = 5.0

    def __post_init__(self) -> None:
        if not -_LARGEST_END <= self.low < self.high <= _LARGEST_END:
            raise ValueError(f"the scale {self} must rise, and lie within ±{_LARGEST_END}")

    @classmethod
    def parse(cls, text: str) -> "Scale":
        try:
            low, high = map(float, text.split(".."))
        except ValueError:
            raise ValueError(f"a scale is written like 0..5, not {text!r}") from None
        return cls(low, high)

    def __str__(self) -> str:
        return f"{self.low:.15g}..{self.high:.15g}"

    def check(self, value: float, field: str) -> float:
        if not self.low <= value <= self.high:
            raise InvalidMessage(f"{field} {value:.15g} is outside the scale {self}")
        return value


WIDEST_SCALE = Scale(-_LARGEST_END, _LARGEST_END)
