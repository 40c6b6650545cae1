"""From a rating to its rows in a serve worker, seen from outside.

Marker users are mixed into the ratings. Each has rated an anchor item of their own, and now rates a new one.
Only the anchor's row can link the two, so the first list for the anchor that shows the link dates the row.
"""

import heapq
import secrets
import time
from typing import Any

import msgspec
import numpy as np

from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Figure, Findings, Spread, verify
from benchmarks.speed.load import PATIENCE, Asker, Records, Reply, Sender
from stream_app.contract.messages import RatingEvent, Recommendation

# At each rate of ratings, the seconds that the p99 of each measure may reach.
_TARGETS = {1_000: {"together": 0.5, "urpa": 2.0}}
_MARKER_RATE = 15
# The stale rows need this long to pile up as they would under a lasting load.
_LEAD_IN = 3.0
_GIVE_UP_AFTER = 30.0


class Marker:
    def __init__(self) -> None:
        self.user, self.disliked, self.anchor, self.new = (secrets.token_hex(6) for _ in range(4))

    def history(self) -> Records:
        """The poor rating puts the others above the user's mean, which URPA needs."""
        return [self._rating(self.disliked, 0), self._rating(self.anchor, 5)]

    def rating(self) -> tuple[bytes, bytes]:
        return self._rating(self.new, 5)

    def probe(self, measure: str) -> dict[str, Any]:
        if measure == "urpa":
            return {"algorithm": "urpa", "seed_items": [self.anchor], "candidates": [self.new]}
        return {"algorithm": "similar", "seed_items": [self.anchor], "n": 1}

    def shows_in(self, reply: Reply, measure: str) -> bool:
        listed = [msgspec.json.decode(raw, type=Recommendation) for raw in reply.items]
        return any(
            item.item_id == self.new and (measure != "urpa" or item.predicted_rating is not None)
            for item in listed
        )

    def _rating(self, item_id: str, rating: float) -> tuple[bytes, bytes]:
        return self.user.encode(), msgspec.json.encode(RatingEvent(self.user, item_id, rating))


def row_lag(bench: Bench) -> Findings:
    seconds = bench.duration(8, 60)
    for rate, targets in _TARGETS.items():
        system = bench.loaded()
        sender, marker_sender = (Sender(bench.kafka.address, system.topics.ratings) for _ in range(2))
        control, *markers = (Marker() for _ in range(1 + int(_MARKER_RATE * seconds)))
        marker_sender.publish([record for marker in (control, *markers) for record in marker.history()])
        # The control's new item is known and just as recent, but rated by another user: it must not show.
        stranger = Marker()
        stranger.new = control.new
        marker_sender.publish([stranger.rating()])
        system.settle()
        for measure in targets:
            shown = control.shows_in(system.asker.ask(control.probe(measure)), measure)
            verify(not shown, f"a probe of {measure} shows a link that no row holds")

        others = bench.data.live_events(int(rate * (_LEAD_IN + seconds + _GIVE_UP_AFTER + PATIENCE)))
        with (
            system.metered(f"{rate:,} ratings/s", 0) as cost,
            sender.pacing(others, rate - _MARKER_RATE) as background,
        ):
            time.sleep(_LEAD_IN)
            with marker_sender.pacing([marker.rating() for marker in markers], _MARKER_RATE) as marked:
                lags = _watch(system.asker, markers, marked.due.tolist(), targets)
        cost.count = background.sent + len(markers)
        yield cost
        for measure, target in targets.items():
            name = f"{measure} row lag at {rate:,} ratings/s"
            if lags[measure].max() >= _GIVE_UP_AFTER:
                name += f" (cut off at {_GIVE_UP_AFTER:g} s)"
            yield Figure(f"{name}, median", "s", Spread.of_percentile(lags[measure], 50, bench.repeats))
            yield Figure(
                f"{name}, p99", "s", Spread.of_percentile(lags[measure], 99, bench.repeats), at_most=target
            )


def _watch(
    asker: Asker, markers: list[Marker], due: list[float], targets: dict[str, float]
) -> dict[str, np.ndarray]:
    """Each marker's lag. Probes are a tenth of the target or of its age apart, and so may add that much."""
    lags = {measure: np.zeros(len(markers)) for measure in targets}
    waiting = sorted(
        (at + target / 10, index, measure)
        for index, at in enumerate(due)
        for measure, target in targets.items()
    )
    asked: dict[int, tuple[int, str]] = {}
    while waiting or asked:
        while waiting and waiting[0][0] <= time.perf_counter():
            _, index, measure = heapq.heappop(waiting)
            asked[asker.send(markers[index].probe(measure))] = index, measure
        reply = asker.receive(max(waiting[0][0] - time.perf_counter(), 0.001) if waiting else PATIENCE)
        verify(reply or waiting, "a probe got no reply")
        if reply:
            index, measure = asked.pop(reply.request_id)
            age = lags[measure][index] = time.perf_counter() - due[index]
            if age < _GIVE_UP_AFTER and not markers[index].shows_in(reply, measure):
                heapq.heappush(waiting, (due[index] + age + max(age, targets[measure]) / 10, index, measure))
    return lags
