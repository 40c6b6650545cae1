import time
from types import SimpleNamespace

import pytest

from stream_app.agents import row_pace
from stream_app.agents.row_pace import RowPace

ITEMS = 10_000


def work_for_a_minute(monkeypatch, seconds_a_row, records):
    """Rows of both measures are always stale. Returns the number computed of each."""
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(row_pace, "time", SimpleNamespace(monotonic=lambda: clock.now))
    pace, done = RowPace(), dict.fromkeys(seconds_a_row, 0)
    while clock.now < 1060:
        if records:
            pace.note_batch(records)
        measure, wait = pace.first_due(list(done))
        if wait > 0:
            clock.now += min(max(wait, 1e-4), 0.01)
            continue
        started, rows = clock.now, pace.rows_per_slice[measure]
        clock.now += rows * seconds_a_row[measure]
        pace.note_slice(measure, started, clock.now - started, rows, ITEMS)
        done[measure] += rows
    return done


@pytest.mark.parametrize(("records", "share"), [(0, 0.5), (10, 0.5), (4000, 0.03)])
def test_each_measure_gets_its_share_however_dear_its_rows(monkeypatch, records, share):
    costs = {"together": 1e-4, "urpa": 1e-3}
    done = work_for_a_minute(monkeypatch, costs, records)
    for measure, cost in costs.items():
        assert done[measure] * cost / 60 == pytest.approx(share, rel=0.2)


def test_under_load_cheap_rows_are_written_at_most_once_a_sweep(monkeypatch):
    done = work_for_a_minute(monkeypatch, {"together": 1e-6, "urpa": 1e-6}, records=10)
    assert done == pytest.approx({"together": ITEMS * 60 / 0.5, "urpa": ITEMS * 60 / 3}, rel=0.05)


def test_a_slice_that_sat_out_an_outage_is_soon_followed_by_another():
    pace = RowPace()
    pace.note_batch(4000)
    pace.note_slice("urpa", time.monotonic() - 60, 0.005, 8, ITEMS)
    assert pace._next_turn["urpa"] - time.monotonic() <= 1
