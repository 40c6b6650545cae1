"""Ratios, and vectors as mappings."""

import struct
from collections import defaultdict
from math import ceil, hypot, log2


def ratio(top, bottom):
    return top / bottom if bottom else 0.0


def single(number):
    """Rows hold 32-bit floats."""
    return struct.unpack("f", struct.pack("f", number))[0]


def step_above(value):
    return 2 ** (ceil(4 * log2(value) - 1e-4) / 4)


def unit(vector):
    length = hypot(*vector.values())
    return {node: ratio(weight, length) for node, weight in vector.items()}


def summed(weighted_vectors):
    total = defaultdict(float)
    for factor, vector in weighted_vectors:
        for node, weight in vector.items():
            total[node] += factor * weight
    return total


def concepts(paths):
    return unit(summed((1, {path[:d]: d / len(path) for d in range(1, len(path) + 1)}) for path in paths))


def dot(one, other):
    return sum(weight * other.get(node, 0) for node, weight in one.items())


def trusted(votes, voters):
    return max(0, round(sum(votes) - 3 * min(1, voters / 150) ** 2 * max(votes), 12))
