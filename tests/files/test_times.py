import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.contract.dating import microseconds, rfc3339


@pytest.fixture(scope="module")
def times(ratings):
    def read(cells, **options):
        rows = ratings("user;item;rating;time\n" + "".join(f"a;b;1;{cell}\n" for cell in cells), **options)
        return [rfc3339(microseconds(row[3])) for row in rows]

    return read


@pytest.mark.parametrize(
    "cell",
    [
        "1706711400",
        "1706711400000",
        "1706711400.0",
        "1,706,711,400",
        "2024-01-31T14:30:00Z",
        "2024-01-31 14:30",
        "2024-01-31t16:30:00+02:00",
        "2024-01-31 14:30:00 UTC",
        "2024-01-31 09:30:00 -0500",
        "2024-1-31 14:30",
        "2024/01/31 14:30:00",
        "31/01/2024 14:30",
        "31.01.2024, 14:30:00",
        "31-01-24 14:30",
        "1/31/2024 2:30 PM",
        "1/31/24 2:30:00\u202fpm",
        "31 Jan 2024 14:30",
        "31-JAN-24 14:30",
        "January 31st, 2024 at 2:30pm",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "20240131143000",
        "20240131T143000Z",
        "45322.6041666667",
        "45322,6041666667",
    ],
)
def test_spellings_of_one_moment(times, cell):
    assert times([cell]) == ["2024-01-31T14:30:00Z"]


def test_midnight_and_noon(times):
    assert times(["1/31/2024 12:05 AM", "1/31/2024 12:05 PM"]) == [
        "2024-01-31T00:05:00Z",
        "2024-01-31T12:05:00Z",
    ]


def test_a_late_date_settles_the_order_of_all(times):
    doubtful = ["01/02/2024"] * 5_000
    assert times([*doubtful, "13/02/2024"])[0] == "2024-02-01T00:00:00Z"
    assert times([*doubtful, "02/13/2024"])[0] == "2024-01-02T00:00:00Z"


def test_an_order_that_nothing_settles_is_asked_for(times, refusal):
    message = refusal(times, ["03/03/2024", "01/02/2024"], skip_bad_rows=True)
    assert "line 3: the date '01/02/2024'" in message
    assert "--date-order dmy for 2024-02-01 or mdy for 2024-01-02" in message
    assert times(["01/02/03"], date_order="mdy") == ["2003-01-02T00:00:00Z"]
    assert times(["01/02/03"], date_order="ymd") == ["2001-02-03T00:00:00Z"]


def test_mixed_orders_stop_the_file_even_when_skipping(times, refusal):
    message = refusal(times, ["13/02/2024", "01/02/2024", "02/13/2024"], skip_bad_rows=True)
    assert "line 4: the date '02/13/2024' is not in the order of the others" in message


def test_small_numbers_are_seconds_unless_all_are_dates(times):
    assert times(["45322", "", "45323"])[0] == "2024-01-31T00:00:00Z"
    assert times(["20240131", "20240201"])[0] == "2024-01-31T00:00:00Z"
    assert times(["45322", "3"]) == ["1970-01-01T12:35:22Z", "1970-01-01T00:00:03Z"]


def test_a_date_among_unix_times_is_refused(times, refusal):
    assert "line 3: the time 20240131 looks like a date" in refusal(times, ["1706711400", "20240131"])


@pytest.mark.parametrize("zeros", [3, 6, 9])
def test_finer_units_are_read_as_meant(times, zeros):
    assert times(["1706711400" + "0" * zeros]) == ["2024-01-31T14:30:00Z"]


def test_seconds_and_milliseconds_may_be_mixed(times):
    assert times(["1706711400", "1706711400500"]) == ["2024-01-31T14:30:00Z", "2024-01-31T14:30:00.500000Z"]


def test_no_time_is_1970(times):
    assert set(times(["", "NULL", "NaT", "0"])) == {"1970-01-01T00:00:00Z"}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 1_700_000_000 * 10**6) | st.integers(0, 10**14), min_size=1, max_size=20))
def test_a_worker_reads_back_the_very_microsecond_before_1973_too(times, moments):
    texts = [rfc3339(moment) for moment in moments]
    assert times(texts) == texts


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("1969-12-31", "before 1970"),
        ("-5", "before 1970"),
        (str(int(time.time()) + 2 * 86_400), "ahead of the clock"),
        ("17067114000", "ahead of the clock"),
        ("9" * 5_000, "neither"),
        ("2024-02-30", "neither"),
        ("31/01/2024 25:00", "neither"),
        ("31/01/2024 14:30 EST", "neither"),
        ("14:30", "neither"),
        ("yesterday", "neither"),
    ],
    ids=lambda value: value[:4],
)
def test_bad_times(times, refusal, cell, cause):
    message = refusal(times, ["1706711400", cell])
    assert f"line 3: the time '{cell[:20]}" in message
    assert cause in message


@pytest.mark.parametrize("cell", ["1706711400", "1706711400000.0", "2024-01-31 14:30"])
def test_empty_cells_among_others_keep_their_places(times, cell):
    assert [text[:4] for text in times(["", cell, "", cell])] == ["1970", "2024", "1970", "2024"]
