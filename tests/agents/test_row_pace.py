import time
from types import SimpleNamespace

import pytest

from stream_app.agents import row_pace
from stream_app.agents.row_pace import SWEEP_SECONDS, Backlog, RowPace

ITEMS = 18_000
HURRIED, SMALL = Backlog(ITEMS, False, True), Backlog(ITEMS, False, False)
CHEAP = {"together": 1e-6, "urpa": 1e-6}


def work_for_a_minute(monkeypatch, seconds_a_row, backlog, records, gap=0.0):
    """Rows of both measures are always stale. Returns the number computed of each."""
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(row_pace, "time", SimpleNamespace(monotonic=lambda: clock.now))
    pace, done, next_batch = RowPace(), dict.fromkeys(seconds_a_row, 0), 0
    while clock.now < 1060:
        if records and clock.now >= next_batch:
            pace.note_batch(records)
            pace.note_change()
            next_batch = clock.now + gap
        measure, wait = pace.first_due(dict.fromkeys(done, backlog))
        if wait > 0:
            clock.now += min(max(wait, 1e-4), 0.01)
            continue
        started, rows = clock.now, min(pace.quota(measure, backlog))
        clock.now += rows * seconds_a_row[measure]
        pace.note_slice(measure, started, clock.now - started, rows)
        done[measure] += rows
    return done


@pytest.mark.parametrize(
    ("backlog", "records", "share"), [(SMALL, 0, 0.5), (HURRIED, 10, 0.4), (HURRIED, 4000, 0.03)]
)
def test_each_measure_gets_its_share_however_dear_its_rows(monkeypatch, backlog, records, share):
    costs = {"together": 1e-4, "urpa": 1e-3}
    done = work_for_a_minute(monkeypatch, costs, backlog, records)
    for measure, cost in costs.items():
        assert done[measure] * cost / 60 == pytest.approx(share, rel=0.2)


@pytest.mark.parametrize("gap", [0, 1.5])
@pytest.mark.parametrize("may_be_large", [False, True])
def test_while_events_flow_small_changes_are_written_once_a_sweep(monkeypatch, gap, may_be_large):
    done = work_for_a_minute(monkeypatch, CHEAP, Backlog(ITEMS, may_be_large, False), 1, gap)
    assert done == pytest.approx(dict.fromkeys(CHEAP, ITEMS * 60 / SWEEP_SECONDS), rel=0.05)


def test_a_slice_that_sat_out_an_outage_is_soon_followed_by_another():
    pace = RowPace()
    pace.note_batch(4000)
    pace.note_slice("urpa", time.monotonic() - 60, 0.005, 8)
    assert pace.first_due({"urpa": HURRIED})[1] <= 1
