"""What a `Recommender` forgets, and what it must not."""

import pytest

from stream_app import Recommender
from stream_app.contract.dating import SECOND
from stream_app.model.upkeep import upkeep
from tests.ranking.shop import ids

START, DAY = 1_700_000_000, 86_400


class Clock:
    now = START + 0.25

    def __call__(self):
        return self.now


def test_an_expired_item_stays_expired_when_its_description_has_been_dropped():
    site = Recommender(clock=(clock := Clock()))
    site.describe_item("old", "Old news", expires_at=START + 60)
    clock.now += 4 * DAY
    assert (ids(site.recommend()), site.model.counts()[1]) == ([], 0)
    site.describe_item("old", attributes={"comments": 7})
    assert ids(site.recommend()) == []
    site.describe_item("old", expires_at=None)
    assert ids(site.recommend()) == ["old"]


def test_a_merge_takes_the_events_of_the_second_that_it_states():
    site = Recommender(clock=(clock := Clock()))
    site.interact("cookie", "dune", "cart", timestamp=START)
    clock.now += 2
    site.interact("cookie", "emma")
    site.merge("ann", "cookie", timestamp=START)
    assert [entry.item_id for entry in site.model.history("ann", 9)] == ["dune"]


def test_a_visitors_merges_in_a_row_are_trimmed_as_one():
    site = Recommender(max_history=3, clock=lambda: START + DAY)
    site.recommend()
    for number in range(40):
        site.interact("cookie", number, timestamp=START + number)
        site.merge("ann", "cookie", timestamp=START + number)
    trims = next(upkeep(site.model.state, (START + DAY) * SECOND)).trims
    assert [(trim.after, trim.time) for trim in trims if trim.user_id == "cookie"] == [
        (-1, (START + 37) * SECOND - 1)
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_long_chain_of_merges_is_followed_to_its_end(order):
    site = Recommender()
    site.interact(0, "dune", timestamp=START)
    for number in range(100)[::order]:
        site.merge(number + 1, number, timestamp=START + number)
    assert [user for user in range(101) if site.model.history(str(user), 1)] == [100]
