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
