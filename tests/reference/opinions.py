"""What all that a user has done with an item comes to."""

from dataclasses import dataclass

TASTES, SCORES = ("rated", "liked", "interacted", "seed"), ("rated", "unwanted", "seed")


@dataclass
class Opinion:
    user: str
    item: str
    role: str
    value: float
    time: int = 0
    has_score: bool = True
