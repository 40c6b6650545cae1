"""A worker's Prometheus metrics. Counting is plain arithmetic; the families are built only for a scrape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from stream_app.contract.messages import ErrorReply, Reply

if TYPE_CHECKING:
    from stream_app.operations.status import Status

# Seconds, five to a decade from 0.1 ms to 10 s.
LATENCY_BOUNDS = (
    *(round(step * 10.0**power, 6) for power in range(-4, 1) for step in (1, 1.5, 2.5, 4, 6)),
    10.0,
)
_SORT_EVERY = 2048

# The field of `Status`: the gauge's name and its help.
_STATUS_GAUGES = {
    "lag": ("lag_records", "Input records that are not learned yet."),
    "stale_rows": ("stale_rows", "Similarity rows that wait to be recomputed."),
    "row_lag": ("row_lag_seconds", "How far the similarity rows are behind the ratings."),
    "waiting_requests": ("waiting_requests", "Requests on their topic that have no reply yet."),
    "request_wait": ("request_wait_seconds", "How long the first of the waiting requests has waited."),
    "lost_records": ("lost_records", "Records that Kafka dropped before they were learned."),
    "dead_letters": ("dead_letter_records", "Dead letters of the whole installation."),
    "outdated_events": ("outdated_events", "Events that had no effect, since a newer one was held."),
    "erased_events": ("erased_events", "Events that had no effect, since an erasure covers their date."),
    "users": ("users", "Known users."),
    "items": ("items", "Known items."),
    "ratings": ("ratings", "Stored ratings."),
    "interactions": ("interactions", "Stored interactions."),
}
# These count the lines of a list in `Status`.
_STATUS_LISTS = {
    "missing": "Things that Redis has lost, and Kafka cannot give again.",
    "warnings": "Warnings about the settings of topics.",
    "odd_workers": "Workers whose settings differ from the others'.",
}


class Latencies:
    """A histogram that sorts its values into buckets many at a time."""

    def __init__(self) -> None:
        self._unsorted: list[float] = []
        self._counts = np.zeros(len(LATENCY_BOUNDS) + 1, np.int64)
        self._sum = 0.0

    def add(self, seconds: Sequence[float]) -> None:
        self._unsorted.extend(seconds)
        if len(self._unsorted) >= _SORT_EVERY:
            self._sort()

    def totals(self) -> tuple[list[int], float]:
        """How many values were at most each bound and then infinity, and their sum."""
        self._sort()
        return self._counts.cumsum().tolist(), self._sum

    def _sort(self) -> None:
        # The wall clock may be set back while a request is timed.
        seconds = np.maximum(self._unsorted, 0.0)
        self._counts += np.bincount(np.searchsorted(LATENCY_BOUNDS, seconds), minlength=len(self._counts))
        self._sum += float(seconds.sum())
        self._unsorted.clear()


class Metrics:
    """Call it from the worker's event loop only."""

    def __init__(self) -> None:
        self.replies = {"fresh": 0, "stale": 0, "error": 0}
        self.latencies = Latencies()
        self._events: Counter[str] = Counter()
        self._dead_letters: Counter[str] = Counter()
        self._gauges: list[Metric] = []
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count_events(self, topic: str, count: int) -> None:
        self._events[topic] += count

    def count_dead_letters(self, topic: str, count: int) -> None:
        self._dead_letters[topic] += count

    def count_outcomes(self, replies: Sequence[Reply | ErrorReply]) -> None:
        lists = [reply.fresh for reply in replies if isinstance(reply, Reply)]
        self.replies["fresh"] += sum(lists)
        self.replies["stale"] += len(lists) - sum(lists)
        self.replies["error"] += len(replies) - len(lists)

    def render(self, healthy: bool, status: Status | None) -> bytes:
        """Prometheus's text format. Without a status its gauges are left out, since a zero would be a lie."""
        self._gauges = [GaugeMetricFamily("stream_app_healthy", "1 while /health answers 200.", healthy)]
        if status is not None:
            self._gauges += [
                GaugeMetricFamily(f"stream_app_{name}", meaning, getattr(status, field))
                for field, (name, meaning) in _STATUS_GAUGES.items()
            ]
            self._gauges += [
                GaugeMetricFamily(f"stream_app_{field}", meaning, len(getattr(status, field)))
                for field, meaning in _STATUS_LISTS.items()
            ]
            unknown = "Events of the whole installation that had a field which is not ours."
            self._gauges.append(_counter("unknown_fields", unknown, "field", status.unknown_fields))
            self._gauges += _learning_gauges(status)
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield _counter("events", "Input records that this worker has read.", "topic", self._events)
        yield _counter("dead_letters", "Records that this worker has refused.", "topic", self._dead_letters)
        yield _counter("replies", "Requests that this worker has answered.", "outcome", self.replies)
        counts, total = self.latencies.totals()
        yield HistogramMetricFamily(
            "stream_app_request_seconds",
            "Time from a request to its reply.",
            buckets=list(zip([*map(str, LATENCY_BOUNDS), "+Inf"], counts, strict=True)),
            sum_value=total,
        )
        yield from self._gauges


def _learning_gauges(status: Status) -> Iterator[Metric]:
    weights, is_in_use = status.weights, "never" in status.weights.in_use
    yield GaugeMetricFamily("stream_app_weights_version", "The learned weights' version.", weights.version)
    yield GaugeMetricFamily("stream_app_weights_in_use", "1 while they rank plain requests.", is_in_use)
    if live := status.live_hit_rate:
        meaning = "How often a user's next choice was already in their top 10."
        rates = GaugeMetricFamily("stream_app_live_hit_rate", meaning, labels=["list"])
        for name in ("blend", "fixed", "trending"):
            rates.add_metric([name], getattr(live, name))
        yield rates


def _counter(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"stream_app_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
