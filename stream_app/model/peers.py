"""What else the latest raters of some items chose then. `ranking/signals/peers.py` has the formula."""

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import compiled
from stream_app.model.counting import approval
from stream_app.model.interactions import value_of
from stream_app.model.timelines import ENTRY, TASTES, Timelines, first_from, place_of, time_of
from stream_app.model.units import Units

ANCHORS, REACH = 5, 15
# The first anchor's raters are read until they have cost this much: each their stretch, and some to find it.
_BUDGET, _COST_OF_FINDING = 700, 8
# The rows of the values that `count_votes` gives.
VOTES, VOTERS, NEXT = range(3)
_BACKWARDS, _FRESH_RATERS = 0.7, 10
# A stretch of a history: its places in the cells, that of the item which it shares, and its weights.
STRETCH = record(start="i8", end="i8", middle="i8", weight="f8", next_weight="f8", distrust="f8")
TALLY = record(total="f4", next="f4", distrust="f4", voters="i4")


@compiled
def find_stretches(
    histories: Timelines,
    raters: Timelines,
    askers: np.ndarray,
    starts: np.ndarray,
    tastes: np.ndarray,
    shares: np.ndarray,
    ages: np.ndarray,
    distrust: np.ndarray,
    share_of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each taste's stretches start, and those. Tastes of an age under ANCHORS must have tidy raters."""
    most = len(askers) * ANCHORS * _BUDGET // _COST_OF_FINDING
    found, anchors, newer = np.empty(most, ENTRY), np.empty(most, np.int64), np.empty(most, np.int64)
    found_starts, count = np.zeros(len(tastes) + 1, np.int64), 0
    # 1. Each anchor's newest raters, less the asker and those whom a newer anchor has brought.
    for request in range(len(askers)):
        first = count
        for taste in range(starts[request], starts[request + 1]):
            head = raters.heads[tastes[taste]]
            place, passed = head.start + head.length, 0
            budget = _BUDGET / np.sqrt(1 + ages[taste]) if ages[taste] < ANCHORS else 0
            while budget > 0 and place > head.start:
                place -= 1
                rater = raters.cells[place]
                if rater.stamp & TASTES:
                    is_new = rater.other != askers[request]
                    for earlier in range(np.uint64(first), np.uint64(found_starts[taste])):
                        is_new &= found[earlier].other != rater.other
                    found[count], anchors[count], newer[count] = rater, taste, passed
                    count, passed = count + is_new, passed + 1
                    budget -= _COST_OF_FINDING + min(histories.heads[rater.other].length, 2 * REACH + 1)
            found_starts[taste + 1] = count
    # 2. The stretch of each one's history, and its weight.
    stretches, cells = np.empty(count, STRETCH), histories.cells
    for request in range(len(askers)):
        for taste in range(starts[request], starts[request + 1]):
            share_of[tastes[taste]] = shares[taste]
        for index in range(found_starts[starts[request]], found_starts[starts[request + 1]]):
            rater, stretch, overlap = found[index], stretches[index], np.float32(0)
            head, anchor = histories.heads[rater.other], tastes[anchors[index]]
            middle = first_from(cells, head.start, head.start + head.length, time_of(rater.stamp))
            if cells[middle].other != anchor or cells[middle].stamp != rater.stamp:
                middle = place_of(histories, rater, anchor)  # Slower, but it finds its way among ties.
            start, end = max(head.start, middle - REACH), min(head.start + head.length, middle + REACH + 1)
            for place in range(np.uint64(start), np.uint64(end)):
                overlap += share_of[cells[place].other] * np.float32(cells[place].stamp & TASTES != 0)
            stretch.start, stretch.end, stretch.middle = start, end, middle
            freshness = 1 / np.sqrt(1 + newer[index] / _FRESH_RATERS)
            stretch.weight = freshness * overlap * np.sqrt(overlap / (end - start + 5))
            stretch.distrust = distrust[anchors[index]]
            stretch.next_weight = freshness * 0.5 ** ages[anchors[index]]
        for taste in range(starts[request], starts[request + 1]):
            share_of[tastes[taste]] = 0
    return found_starts, stretches


@compiled
def count_votes(
    cells: np.ndarray,
    units: Units,
    starts: np.ndarray,
    stretches: np.ndarray,
    tallies: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """For each group of stretches: where its items start, those that have any votes, and their values."""
    offsets = np.arange(-REACH, REACH + 1)
    by_offset = np.where(offsets < 0, _BACKWARDS, np.minimum(offsets, 1.0)) / np.sqrt(
        np.maximum(np.abs(offsets), 1)
    )
    is_next = (offsets == 1) + (offsets == 2) / 4
    most = len(stretches) * len(offsets) + 1
    new_starts, items, values = np.zeros(len(starts), np.int64), np.empty(most, np.int64), np.empty((3, most))
    count = 0
    for group in range(len(starts) - 1):
        end = count
        for stretch in stretches[starts[group] : starts[group + 1]]:
            weight, next_weight = stretch.weight / units.span, stretch.next_weight / units.span
            for place in range(stretch.start, stretch.end):
                entry, offset = cells[np.uint64(place)], np.uint64(place - stretch.middle + REACH)
                liking = approval(entry.stamp, value_of(entry.stamp, entry.value, units), units)
                vote, tally = weight * liking * by_offset[offset], tallies[entry.other]
                items[np.uint64(end)] = entry.other
                end += (tally.voters == 0) & (vote > 0)
                tally.total += vote
                tally.next += next_weight * liking * is_next[offset] * (vote > 0)
                tally.distrust += stretch.distrust * (vote > 0)
                tally.voters += vote > 0
        for item in items[count:end]:
            tally, kept = tallies[np.uint64(item)], np.uint64(count)
            trusted = tally.voters - tally.distrust / tally.voters
            items[kept], values[VOTERS, kept], share = item, trusted, trusted / tally.voters
            values[VOTES, kept], values[NEXT, kept] = tally.total * share, tally.next * share
            count += trusted > 1e-5
            tally.total = tally.next = tally.distrust = tally.voters = 0
        new_starts[group + 1] = count
    return new_starts, items[:count], values
