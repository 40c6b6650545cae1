"""The name by which rows know an item. This module loads no numba."""

from xxhash import xxh3_64_intdigest


def item_hash(item_id: str) -> int:
    """A signed 64-bit name for an item. The item's shard is this modulo the number of shards."""
    unsigned = xxh3_64_intdigest(item_id.encode())
    return unsigned - (unsigned >> 63 << 64)
