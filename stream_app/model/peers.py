"""What else the latest raters of some items chose then. `ranking/signals/peers.py` has the formula."""

import numpy as np

from stream_app.model.arrays import record
from stream_app.model.compiling import compiled
from stream_app.model.counting import approval
from stream_app.model.interactions import value_of
from stream_app.model.timelines import ENTRY, TASTES, Timelines, first_from, place_of, time_of
from stream_app.model.units import Units

ANCHORS, RATERS, REACH = 3, 16, 15
_BACKWARDS, _FRESH_RATERS = 0.7, 10
# A stretch of a history: its places in the cells, that of the item which it shares, and its weight.
STRETCH = record(start="i8", end="i8", middle="i8", weight="f8")
TALLY = record(total="f4", voters="i4")


@compiled
def find_stretches(
    histories: Timelines,
    raters: Timelines,
    askers: np.ndarray,
    starts: np.ndarray,
    tastes: np.ndarray,
    shares: np.ndarray,
    is_anchor: np.ndarray,
    share_of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each taste's stretches start, and those. The anchors' raters must be tidy."""
    most = len(askers) * ANCHORS * RATERS
    found, anchors, newer = np.empty(most, ENTRY), np.empty(most, np.int64), np.empty(most, np.int64)
    found_starts, count = np.zeros(len(tastes) + 1, np.int64), 0
    # 1. Each anchor's newest raters, less the asker and those whom a newer anchor has brought.
    for request in range(len(askers)):
        first = count
        for taste in range(starts[request], starts[request + 1]):
            head = raters.heads[tastes[taste]]
            place, passed = head.start + head.length, 0
            while is_anchor[taste] and place > head.start and passed < RATERS:
                place -= 1
                rater = raters.cells[place]
                if rater.stamp & TASTES:
                    is_new = rater.other != askers[request]
                    for earlier in range(np.uint64(first), np.uint64(found_starts[taste])):
                        is_new &= found[earlier].other != rater.other
                    found[count], anchors[count], newer[count] = rater, tastes[taste], passed
                    count, passed = count + is_new, passed + 1
            found_starts[taste + 1] = count
    # 2. The stretch of each one's history, and its weight.
    stretches, cells = np.empty(count, STRETCH), histories.cells
    for request in range(len(askers)):
        for taste in range(starts[request], starts[request + 1]):
            share_of[tastes[taste]] = shares[taste]
        for index in range(found_starts[starts[request]], found_starts[starts[request + 1]]):
            rater, stretch, overlap = found[index], stretches[index], np.float32(0)
            head = histories.heads[rater.other]
            middle = first_from(cells, head.start, head.start + head.length, time_of(rater.stamp))
            if cells[middle].other != anchors[index] or cells[middle].stamp != rater.stamp:
                middle = place_of(
                    histories, rater, anchors[index]
                )  # Slower, but it finds its way among ties.
            start, end = max(head.start, middle - REACH), min(head.start + head.length, middle + REACH + 1)
            for place in range(np.uint64(start), np.uint64(end)):
                overlap += share_of[cells[place].other] * np.float32(cells[place].stamp & TASTES != 0)
            stretch.start, stretch.end, stretch.middle = start, end, middle
            stretch.weight = overlap * np.sqrt(
                overlap / (end - start + 5) / (1 + newer[index] / _FRESH_RATERS)
            )
        for taste in range(starts[request], starts[request + 1]):
            share_of[tastes[taste]] = 0
    return found_starts, stretches


@compiled
def count_votes(
    cells: np.ndarray,
    units: Units,
    starts: np.ndarray,
    stretches: np.ndarray,
    distrust: np.ndarray,
    tallies: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """For each group of stretches: where its items start, those that have any votes, and the votes."""
    offsets = np.arange(-REACH, REACH + 1)
    by_offset = (np.sign(offsets) * np.where(offsets < 0, -_BACKWARDS, 1.0)) / np.sqrt(np.abs(offsets) + 1e-9)
    most = len(stretches) * len(offsets) + 1
    new_starts, items, votes, count = (
        np.zeros(len(starts), np.int64),
        np.empty(most, np.int64),
        np.empty(most),
        0,
    )
    for group in range(len(starts) - 1):
        end = count
        for stretch in stretches[starts[group] : starts[group + 1]]:
            weight, shift = stretch.weight / units.span, REACH - stretch.middle
            for place in range(stretch.start, stretch.end):
                entry = cells[np.uint64(place)]
                liking = approval(entry.stamp, value_of(entry.stamp, entry.value, units), units)
                vote, tally = weight * liking * by_offset[np.uint64(place + shift)], tallies[entry.other]
                items[np.uint64(end)] = entry.other
                end += (tally.voters == 0) & (vote > 0)
                tally.total += vote
                tally.voters += vote > 0
        for item in items[count:end]:
            tally, kept = tallies[np.uint64(item)], np.uint64(count)
            items[kept], votes[kept] = item, tally.total * (1 - distrust[group] / tally.voters)
            count += votes[kept] > 1e-9
            tally.total = tally.voters = 0
        new_starts[group + 1] = count
    return new_starts, items[:count], votes[:count]
