"""Similarity rows: each item's nearest neighbours, by each measure. This module loads no numba."""

from typing import NamedTuple

from xxhash import xxh3_64_intdigest

MEASURES = ("together", "urpa")
# URPA's rows as the paper prints them. Only `Recommender` computes these.
PAPER = "urpa-paper"
SHARDS = 256


class Rows(NamedTuple):
    """Rows as Redis stores them. A row with no neighbours is empty bytes."""

    item_hashes: list[int]
    packed: list[bytes]


def item_hash(item_id: str) -> int:
    """A signed 64-bit name for an item. The item's shard is this modulo SHARDS."""
    unsigned = xxh3_64_intdigest(item_id.encode())
    return unsigned - (unsigned >> 63 << 64)
