"""A small news site, on true hours in a `Recommender`."""

import pytest

from benchmarks.speed.news_site import DAY, START, NewsSite, learn, run_on_true_hours, visit
from stream_app import Recommender


@pytest.mark.parametrize(
    ("site", "lists_an_hour"),
    [
        (NewsSite(48), 24),
        (NewsSite(48, deletes=True, impressions=False), 48),
        (NewsSite(48, at_once=True, deletes=True), 300),
        (NewsSite(48, at_once=True, impressions=False), 600),
    ],
    ids=str,
)
def test_every_article_is_shown_in_its_first_hour_and_none_after_its_day(site, lists_an_hour):
    articles, missed = run_on_true_hours(site, 28, lists_an_hour, step=1200)
    assert articles > 48 and missed == site.shown_too_late == 0


@pytest.mark.parametrize("deletes", [False, True])
def test_old_articles_and_past_visitors_leave_the_model(deletes):
    site, now = NewsSite(20, deletes=deletes), START
    recommender = Recommender(clock=lambda: now, visitor_days=3)
    for day in range(30):
        now = START + day * DAY
        learn(recommender, site.edit(day + 1, now), now)
        visit(site, recommender, 9, now)
    state = recommender.model.state
    # Expired articles stay for `expired_days`.
    most = 20 if deletes else 100
    assert 20 <= len(state.catalogue.attributes.by_name["url"]) <= most
    assert len(state.catalogue.words.slots) <= 8 * most
    assert sum(user.startswith("visitor") for user in state.users.slots) <= 4 * 9
    assert not site.shown_too_late
