"""What must hold after any fault: all is as in a run that nothing disturbed."""

import time

import msgspec
import pytest

from stream_app import Recommender
from stream_app.algorithms import ALGORITHMS
from stream_app.contract.messages import EVENT_TYPES, Request
from stream_app.contract.query import query_of
from stream_app.model.similarity import MEASURES, item_hash
from tests.faults.events import ITEMS, STAPLES
from tests.harness import eventually
from tests.records import Record
from tests.reference import Reference, changes_of, unpack_rows
from tests.system.stored import stored_popularity, stored_rows


def run_checked(system, *faults):
    """Of several faults, each strikes while the system still recovers from the one before."""
    with system.traffic.flowing():
        system.traffic.let_flow(20)
        for fault in faults:
            fault(system)
        system.traffic.let_flow(30)
    check(system)


def check(system):
    for worker in system.workers:
        worker.wait_until_healthy()
    # `status --wait` waits for events and not for the clock, so an event must follow the last expiry.
    time.sleep(max(0, system.traffic.events.last_moment - time.time()))
    system.traffic.send_ratings(1)
    status = system.settle()
    records, bad_events = _records_that_count(system)
    undisturbed = Recommender(system.settings)
    undisturbed.apply(changes_of(records, system.settings.scale))
    model = undisturbed.model
    _assert_equal("users, items and ratings", (status.users, status.items, status.ratings), model.counts())
    _assert_equal("interactions", status.interactions, model.interaction_count())
    _assert_equal("lag and stale rows", (status.lag, status.stale_rows), (0, 0))
    _assert_equal("dead letters", status.dead_letters, bad_events + system.repeated_dead_letters)
    _assert_equal("lost records", status.lost_records, system.lost_records)
    sums = {item_id: total for item_id, total in model.popularity().items() if total}
    _assert_equal("popularity sums", stored_popularity(system.settings), sums)
    for measure in MEASURES:
        got, expected = stored_rows(system.settings, measure), model.compute_rows(measure, len(ITEMS))
        model.put_rows(measure, expected)
        wrong = {hashed for hashed, _ in _filled(got) ^ _filled(expected)}
        assert not wrong, f"{measure} rows differ for {[item for item in ITEMS if item_hash(item) in wrong]}"
    _check_replies(system.traffic)
    _check_lists(system, undisturbed)
    for worker in system.started:
        system.credentials.assert_absent_from(worker.log)
        assert "Traceback" not in worker.log, f"{worker.log_file.name}:\n{worker.log}"


def check_against_the_reference(system):
    """After `check`, which holds the workers against the product's own model. This is much slower."""
    reference, status = Reference(_records_that_count(system)[0], system.settings), system.status()
    counts = status.users, status.items, status.ratings, status.interactions
    _assert_equal("counts", counts, (*reference.counts(), len(reference.interactions)))
    sums = {item_id: total for item_id, total in reference.popularity().items() if total}
    _assert_equal("popularity sums", stored_popularity(system.settings), sums)
    for measure in MEASURES:
        rows = unpack_rows(measure, stored_rows(system.settings, measure), ITEMS)
        assert rows.keys() == (expected := reference.rows(measure)).keys()
        for item, row in rows.items():
            assert row == pytest.approx(expected[item], rel=1e-5, abs=1e-5), (measure, item)


def _records_that_count(system):
    records, bad_events = [], 0
    for event in sorted(system.traffic.ledger, key=lambda event: (event.sent, event.partition, event.offset)):
        if event.counts:
            try:
                records.append(
                    Record(
                        msgspec.convert(event.value, EVENT_TYPES[event.topic]), event.sent, event.partition
                    )
                )
            except msgspec.ValidationError:
                bad_events += 1
    return records, bad_events


def _filled(rows):
    return {(hashed, row) for hashed, row in zip(rows.item_hashes, rows.packed, strict=True) if row}


def _check_replies(traffic):
    """Every request has a list, and a `fresh` one reflects the event that was acknowledged before it."""
    traffic.wait_for_replies()
    eventually(lambda: traffic.ask()["fresh"])
    for request_id, event in traffic.probes.items():
        for reply in traffic.replies[request_id]:
            assert "items" in reply, reply
            assert not (event.counts and reply["fresh"] and reply["items"]), f"{reply} misses {event}"


def _check_lists(system, undisturbed):
    names = sorted(undisturbed.model.state.catalogue.attributes.sorts)
    asked = [
        {
            "user_id": user_id,
            "algorithm": algorithm,
            "seed_items": STAPLES[:2] if algorithm in ("similar", "bought-together") else [],
            "repeats": "allow" if number % 2 else "never",
            "fields": names,
        }
        for number, user_id in enumerate(system.traffic.events.recent_users())
        for algorithm in ALGORITHMS
    ]
    # Going round the partitions reaches every serve worker.
    partitions = system.partition_count("recommend-requests")
    request_ids = [
        system.traffic.request(fields, partition=number % partitions) for number, fields in enumerate(asked)
    ]
    replies = system.traffic.wait_for_replies(request_ids)
    for fields, reply in zip(asked, replies, strict=True):
        expected = undisturbed.rank(query_of(Request(request_id=0, **fields)))
        _assert_equal(
            f"the items for {fields}",
            [(item["item_id"], item.get("title"), item.get("attributes")) for item in reply["items"]],
            [(item.item_id, item.title, item.attributes) for item in expected],
        )
        for got, item in zip(reply["items"], expected, strict=True):
            assert abs(got["score"] - item.score) < 1e-3, f"for {fields}, {got} should be {item}"


def _assert_equal(what, got, expected):
    assert got == expected, f"{what}:\n     got {got}\nexpected {expected}"
