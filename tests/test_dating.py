"""The rule for time, case by case. tests/store/test_merging.py draws the cases at random."""

import time
from datetime import UTC, datetime

import pytest

from stream_app import InvalidMessage, Recommender
from stream_app.contract.dating import DAY, SECOND, date_of, date_of_erasure, microseconds, rfc3339

MARCH = int(datetime(2026, 3, 1, 10, tzinfo=UTC).timestamp())
SENT = MARCH * SECOND + 500_000


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-01T10:00:00Z",
        "2026-03-01t10:00:00z",
        "2026-03-01 10:00:00",
        "2026-03-01T12:00:00+02:00",
        *(kind(MARCH * 1000**power) for power in range(4) for kind in (int, float, str)),
        f"{MARCH}.000",
    ],
)
def test_every_spelling_of_a_time_is_the_same_moment(spelling):
    assert microseconds(spelling) == MARCH * SECOND


def test_microseconds_survive_every_spelling():
    date = MARCH * SECOND + 123_457
    assert {microseconds(each) for each in (rfc3339(date), date / 1e6, date, date * 1000 + 999)} == {date}


@pytest.mark.parametrize("number", [20240131, 20240131143000, "20240131143000"])
def test_a_date_is_not_taken_for_unix_time(number):
    with pytest.raises(InvalidMessage, match="looks like a date"):
        microseconds(number)


@pytest.mark.parametrize(
    ("timestamp", "date"),
    [
        (None, SENT),
        (MARCH + 0.25, SENT - 250_000),
        (MARCH + 0.5004, SENT + 400),
        (MARCH + 3, SENT),
        (MARCH + 8 * 3600, SENT),
        (MARCH, SENT),
        (MARCH - 1, (MARCH - 1) * SECOND),
    ],
)
def test_nothing_is_dated_later_than_it_was_sent(timestamp, date):
    assert date_of(timestamp, SENT) == date


def test_a_whole_second_that_arrives_just_after_its_end_is_dated_at_its_end():
    assert date_of(MARCH - 1, MARCH * SECOND + 4_000) == MARCH * SECOND - 1


def test_more_than_a_day_ahead_is_refused():
    with pytest.raises(InvalidMessage, match="more than a day ahead"):
        date_of((SENT + DAY) / SECOND + 1, SENT)


@pytest.mark.parametrize(
    "timestamp", [None, "", "soon", 20240131, 0, MARCH, MARCH - 30.123456, MARCH + 120, MARCH * 1000 + 499]
)
def test_an_erasure_is_dated_when_sent(timestamp):
    assert date_of_erasure(timestamp, SENT) == SENT + 999


def test_a_fine_clock_places_an_erasure_within_the_brokers_millisecond():
    before, erasure, after = MARCH + 0.5002, MARCH + 0.5004, MARCH + 0.5006
    assert date_of(before, SENT) < date_of_erasure(erasure, SENT) < date_of(after, SENT)


def held(recommender):
    return {entry.item_id: entry.rating or entry.mark for entry in recommender.model.history("ann", 10)}


@pytest.mark.parametrize(
    "clock", [lambda: None, time.time, lambda: int(time.time()), lambda: time.time() + 120]
)
def test_each_call_on_a_recommender_takes_effect_in_turn(clock):
    for _ in range(20):
        recommender = Recommender()
        recommender.rate("ann", "dune", 5, timestamp=time.time() + 3)
        recommender.erase("ann", timestamp=time.time() - 30)
        recommender.rate("ann", "emma", 4, timestamp=clock())
        recommender.rate("ann", "ubik", 5)
        recommender.rate("ann", "ubik", None, timestamp=clock())
        recommender.rate("ann", "solaris", 5, timestamp=time.time() + 3)
        recommender.feedback("ann", "solaris", timestamp=clock())
        assert held(recommender) == {"emma": 4, "solaris": "unwanted"}


@pytest.mark.parametrize("times", [(MARCH + 0.5, MARCH), (MARCH, MARCH + 0.5)])
def test_a_whole_second_ties_and_the_later_record_wins(times):
    recommender = Recommender()
    for rating, timestamp in zip((1, 2), times, strict=True):
        recommender.rate("ann", "dune", rating, timestamp=timestamp)
    recommender.rate("ann", "dune", 3, timestamp=MARCH + 0.25)
    assert held(recommender) == {"dune": 2}


@pytest.mark.parametrize("mark", ["liked", "unwanted"])
def test_seen_only_hides_and_undo_lifts_both(mark):
    recommender = Recommender()
    recommender.rate("bo", "dune", 1)
    recommender.feedback("ann", "dune", mark)
    popularity = recommender.model.popularity()
    recommender.feedback("ann", "dune", "seen")
    assert (held(recommender), recommender.model.popularity()) == ({"dune": mark}, popularity)
    recommender.feedback("ann", "dune", "undo")
    assert [item.item_id for item in recommender.recommend("ann").items] == ["dune"]
