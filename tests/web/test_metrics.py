import random

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_app.contract.messages import ErrorReply, Problem, Reply
from stream_app.web.metrics import LATENCY_BOUNDS, Metrics


def samples(metrics, name):
    families = text_string_to_metric_families(metrics.render(healthy=True, status=None).decode())
    return {
        next(iter(sample.labels.values()), None): sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"stream_app_{name}"
    }


def test_counters_add_up_by_topic_and_outcome():
    metrics = Metrics()
    metrics.count_events("recs.ratings", 5)
    metrics.count_events("recs.items", 1)
    metrics.count_events("recs.ratings", 2)
    metrics.count_dead_letters("recs.items", 3)
    lists = [Reply(0, None, "blend", fresh, []) for fresh in (True, True, True, False, False)]
    metrics.count_outcomes([*lists, ErrorReply(0, Problem("expired", ""))])
    assert samples(metrics, "events_total") == {"recs.ratings": 7, "recs.items": 1}
    assert samples(metrics, "dead_letters_total") == {"recs.items": 3}
    assert samples(metrics, "replies_total") == {"fresh": 3, "stale": 2, "error": 1}
    assert samples(Metrics(), "events_total") == {}


def test_the_histogram_equals_a_plain_count_however_the_values_are_batched():
    generator = random.Random(1)
    seconds = [*LATENCY_BOUNDS, *(10 ** generator.uniform(-5, 2) for _ in range(10_000))]
    metrics = Metrics()
    for start in range(0, len(seconds), 37):
        metrics.latencies.add(seconds[start : start + 37])
    expected = {str(bound): sum(each <= bound for each in seconds) for bound in LATENCY_BOUNDS}
    assert samples(metrics, "request_seconds_bucket") == expected | {"+Inf": len(seconds)}
    assert samples(metrics, "request_seconds_sum") == {None: pytest.approx(sum(seconds))}


def test_a_sender_whose_clock_runs_ahead_does_not_make_the_sum_fall():
    metrics = Metrics()
    metrics.latencies.add([-30.0, 0.5])
    assert samples(metrics, "request_seconds_sum") == {None: 0.5}


def test_an_unknown_status_is_left_out_and_not_reported_as_zero():
    assert samples(Metrics(), "lag_records") == {}
    assert samples(Metrics(), "healthy") == {None: 1}
