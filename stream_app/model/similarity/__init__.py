"""Similarity rows: each item's nearest neighbours, by each measure. This module loads no numba."""

from typing import NamedTuple

from stream_app.model.hashing import item_hash

__all__ = ["MEASURES", "PAPER", "SHARDS", "Rows", "item_hash"]

MEASURES = ("together", "urpa")
# URPA's rows as the paper prints them. Only `Recommender` computes these.
PAPER = "urpa-paper"
SHARDS = 256


class Rows(NamedTuple):
    """Rows as Redis stores them. A row with no neighbours is empty bytes."""

    item_hashes: list[int]
    packed: list[bytes]


class Standing(NamedTuple):
    """What Redis is told of an item with each of its rows. One that no event has named has an empty id."""

    item_id: str
    popularity: int
    is_deleted: bool
