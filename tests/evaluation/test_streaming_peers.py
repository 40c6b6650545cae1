"""The benchmark's own peers, on logs whose answers are obvious."""

from dataclasses import replace
from math import exp, sqrt

import numpy as np
import pytest

from benchmarks.quality.protocol import search, search_questions
from benchmarks.quality.streaming import STREAMING_PEERS, neighbours, peer, rules
from benchmarks.quality.streaming.counts import OwnMostFrequent, Trending
from benchmarks.quality.streaming.events import Events
from benchmarks.quality.streaming.neighbours import Stan, Vsknn
from benchmarks.quality.streaming.replay import StreamingReplay
from benchmarks.quality.streaming.rules import SequentialRules
from stream_app.evaluation.timeline import Timeline
from tests.evaluation.generated import at_random, dataset

HOUR = 3600
every_peer = pytest.mark.parametrize("peer_type", STREAMING_PEERS.values())
session_peers = pytest.mark.parametrize("peer_type", [Vsknn, Stan, SequentialRules])


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """Compiling would take far longer than these tests do."""
    for module, name in ((peer, "_best"), (rules, "_add_rules"), (neighbours, "_add_votes")):
        loop = getattr(module, name)
        monkeypatch.setattr(module, name, getattr(loop, "py_func", loop))


def visit(user, items, start=0):
    """Each letter is an item, and they come a second apart."""
    return [(user, item, 5, start + place) for place, item in enumerate(items)]


def peer_on(rows, peer_type, repeats="never", **settings):
    data = dataset(sorted(rows, key=lambda row: row[3]))
    defaults = {name: values[0] for name, values in peer_type.grid.items()}
    item_ids = list(dict.fromkeys(data.ratings.item_ids))
    return peer_type(Events(data, data.ratings), repeats, **defaults | settings), item_ids


def last_list(rows, peer_type, repeats="never", **settings):
    model, item_ids = peer_on(rows, peer_type, repeats, **settings)
    return "".join(item_ids[item] for item in model.top(len(rows) - 1) if item != peer.NO_ITEM)


def last_scores(rows, peer_type, **settings):
    model, item_ids = peer_on(rows, peer_type, **settings)
    scores = np.zeros(len(item_ids))
    model.learn(slice(len(rows) - 1))
    model.add_scores(len(rows) - 1, scores)
    return dict(zip(item_ids, scores, strict=True))


@session_peers
def test_what_followed_comes_first_and_the_trend_fills_the_list(peer_type):
    rows = visit(1, "ab") + visit(2, "yx", 10) + visit(3, "x", 20) + visit("me", "a?", 30)
    assert last_list(rows, peer_type) == "bxy"


@session_peers
@pytest.mark.parametrize(("current", "first"), [("history", "bd"), ("last visit", "d"), ("this visit", "x")])
def test_what_the_current_session_is(peer_type, current, first):
    rows = visit(1, "ab") + visit(2, "cd") + visit(3, "x", 9) + visit(4, "x", 9)
    rows += visit("me", "a", HOUR) + visit("me", "c", 2 * HOUR) + visit("me", "?", 3 * HOUR)
    listed = last_list(rows, peer_type, gap_hours=0.5, current=current, newest=5)
    assert set(listed[: listed.index("x")] or "x") == set(first)


@session_peers
def test_a_pause_ends_a_session(peer_type):
    rows = visit(1, "a") + visit(1, "b", HOUR) + visit("me", "a?", 2 * HOUR)
    assert last_scores(rows, peer_type, gap_hours=0.5)["b"] == 0
    assert last_scores(rows, peer_type, gap_hours=None)["b"] > 0


def test_a_rule_gains_one_over_the_distance():
    scores = last_scores(visit(1, "zabcd") + visit(2, "ac") + visit("me", "a?", 9), SequentialRules, steps=2)
    assert (scores["z"], scores["c"] / scores["b"], scores["d"]) == (0, pytest.approx(1.5), 0)


def test_vsknn_sums_the_dot_products_of_the_nearest():
    rows = visit(1, "abxx") + visit(2, "bbxy") + visit(3, "az") + visit("me", "ab?", 9)
    scores = last_scores(rows, Vsknn, cosine=False, neighbours=2)
    assert [scores[item] for item in "xyz"] == [1.5 + 1, 1, 0]


def test_stan_multiplies_its_three_decays():
    rows = visit(1, "abxy") + visit("me", "ab?", HOUR + 1)
    scores = last_scores(rows, Stan, lambda1=2, lambda2_hours=1, lambda3=4)
    similarity = (1 + exp(-1 / 2)) / sqrt(4) * exp(-1)
    assert [scores["x"], scores["y"]] == pytest.approx([similarity * exp(-1 / 4), similarity * exp(-2 / 4)])


def test_trending_forgets_at_its_half_life():
    rows = visit(1, "a") + visit(2, "a") + visit(3, "b", 2 * HOUR) + visit("me", "?", 3 * HOUR)
    assert [last_list(rows, Trending, trend_hours=hours) for hours in (1, 4, None)] == ["ba", "ab", "ab"]


def test_own_items_go_by_frequency_and_the_rest_by_popularity():
    rows = visit(1, "yxxxx") + visit("me", "abb") + visit("me", "?", HOUR)
    assert last_list(rows, OwnMostFrequent, "allow") == "baxy"


@every_peer
@pytest.mark.parametrize(("repeats", "eligible"), [("never", "c"), ("allow", "ac")])
def test_own_items_come_back_only_with_repeats_and_after_half_an_hour(peer_type, repeats, eligible):
    rows = visit(1, "abc") + visit("me", "ba", 9) + visit("me", "b", 11) + visit("me", "?", 10 + HOUR // 2)
    assert sorted(last_list(rows, peer_type, repeats)) == sorted(eligible)


@every_peer
@pytest.mark.parametrize("repeats", ["never", "allow"])
def test_no_peer_sees_the_future(peer_type, repeats):
    """With any settings, a list is the same if the answer is another and nothing comes after it."""
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(20 * HOUR, size=150))
    rows = [(random.integers(8), random.integers(40), random.integers(1, 6), second) for second in seconds]
    for _ in range(6):
        settings = {name: values[random.integers(len(values))] for name, values in peer_type.grid.items()}
        whole, _ = peer_on(rows, peer_type, repeats, **settings)
        for row in (40, 80, 120):
            user, _, _, second = rows[row]
            cut, _ = peer_on([*rows[:row], (user, "another", 1, second)], peer_type, repeats, **settings)
            assert whole.top(row).tolist() == cut.top(row).tolist()


def test_the_search_never_asks_about_the_last_fifth():
    timeline = Timeline(at_random(users=40))
    rows = search_questions(timeline)
    assert timeline.row_at(0.7) <= rows.min() <= rows.max() < timeline.row_at(0.8)


def test_a_start_or_a_refinement_finds_what_one_pass_misses():
    def score(settings):
        return [[1, 2], [0, 3]][settings["a"]][settings["b"]]

    grid, best = {"a": [0, 1], "b": [0, 1]}, {"a": 1, "b": 1}
    assert search(grid, score) == {"a": 0, "b": 1}
    assert search(grid, score, refinements=1) == search(grid, score, starts=[{}, {"b": 1}]) == best


def test_a_replay_of_a_log_asks_about_returns_only_with_repeats():
    rows = [(user, f"{user}'s", 1, HOUR * day + user) for day in range(10) for user in range(20)]
    data = dataset([*rows, ("newcomer", "novelty", 1, 10 * HOUR)])
    data = replace(data, ratings=replace(data.ratings, kinds=np.full(len(data.ratings), "view", object)))
    settings = {name: values[0] for name, values in OwnMostFrequent.grid.items()}
    assert StreamingReplay(data, "never").hit_rate(OwnMostFrequent, settings) == 0
    assert StreamingReplay(data, "allow").hit_rate(OwnMostFrequent, settings) == 40 / 41
