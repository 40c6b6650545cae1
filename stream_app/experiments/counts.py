"""What is kept of an experiment: its plan, and sums over buckets of users."""

from collections import Counter
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from stream_app.contract.list_ids import BUCKETS

Code = Annotated[str, Meta(pattern="^[0-9a-f]{8}$")]
# In place of a kind of event, which is never empty.
LISTS = ""


class Plan(Struct):
    """`shares` has control first. `groups` gives the variant and the scenario that a code stands for."""

    id: Code
    name: str
    shares: dict[str, float]
    groups: dict[Code, tuple[str, str | None]]


class Cell(NamedTuple):
    """What one sum is of."""

    group: Code
    bucket: Annotated[int, Meta(ge=0, lt=BUCKETS)]
    kind: str


Counts = Counter[Cell]
