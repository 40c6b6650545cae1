"""What is kept of an experiment: its plan, and sums over buckets of users."""

from collections import Counter
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from stream_app.contract.list_ids import BUCKETS

Code = Annotated[str, Meta(pattern="^[0-9a-f]{8}$")]
# In place of a kind of event, which is never empty.
LISTS = ""
_FEWEST_BUCKETS = 32


class Plan(Struct):
    """`shares` has control first. `groups` gives the variant and the scenario that a code stands for."""

    id: Code
    name: str
    shares: dict[str, float]
    groups: dict[Code, tuple[str, str | None]]

    def bucket_count(self, variant: str) -> int:
        """In proportion to its share, so that all buckets hold about as many users, unless it is tiny."""
        return max(_FEWEST_BUCKETS, round(BUCKETS * self.shares[variant] / max(self.shares.values())))

    def has_even_buckets(self, *variants: str) -> bool:
        return all(self.bucket_count(name) > _FEWEST_BUCKETS for name in variants)


class Cell(NamedTuple):
    """What one sum is of."""

    group: Code
    bucket: Annotated[int, Meta(ge=0, lt=BUCKETS)]
    kind: str


Counts = Counter[Cell]
