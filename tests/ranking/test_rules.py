"""Filters and rules by example: what each gives, what is refused, and sizes just within the limits."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from stream_app import InvalidMessage, Recommender, StreamAppError
from stream_app.contract.filters import MAX_CONDITIONS, MAX_NESTING, MAX_VALUES
from stream_app.contract.messages import MAX_RULES, InteractionEvent, ItemEvent, Query, RatingEvent
from stream_app.ranking import exploring, quotas, rules
from tests.compiled import large, usual_only
from tests.ranking import rules_oracle
from tests.ranking.rules_oracle import EVERY_ALGORITHM, NOW, learn
from tests.ranking.shop import ids

SCENARIOS = {"cheap": {"algorithm": "popular", "n": 2, "filter": {"price": {"lt": 10}}, "fields": ["price"]}}
BOOKS = {
    "dune": {"price": 12, "brand": "Ace", "countries": ["DE", "AT"], "signed": True},
    "emma": {"price": 5.5, "brand": "Ace"},
    "ubik": {"price": 8},
    "kim": {"price": 3, "brand": "Tor"},
}
WIDE = 10_001


def stock(recommender):
    """The books are in order of popularity."""
    for place, (item, attributes) in enumerate(BOOKS.items()):
        recommender.describe_item(item, attributes=attributes)
        recommender.rate(f"reader {place}", item, 5 - place)
    return recommender


def check_scenarios(recommender):
    def listed(**fields):
        reply = recommender.recommend(scenario="cheap", **fields)
        return reply.algorithm, [(item.item_id, item.attributes) for item in reply.items]

    emma, ubik, kim = ((item, {"price": BOOKS[item]["price"]}) for item in ("emma", "ubik", "kim"))
    assert listed() == ("popular", [emma, ubik])
    # A field at its usual default still beats the scenario's.
    assert listed(n=10, algorithm="blend") == ("blend", [emma, ubik, kim])
    assert listed(filter=None, fields=None) == ("popular", [("dune", None), ("emma", None)])
    assert listed(filter={"brand": "Ace"}) == ("popular", [("dune", {"price": 12}), emma])
    with pytest.raises(InvalidMessage, match=r"no table \[scenarios.dear\]; it has cheap"):
        recommender.recommend(scenario="dear")


@pytest.fixture(scope="module")
def books():
    return stock(Recommender(scenarios=SCENARIOS))


@pytest.fixture(scope="module")
def wide():
    """The first 200 items are rated. The last is alone in its brand."""
    recommender = Recommender(clock=lambda: NOW, plugins=[rules_oracle.__name__])
    events = [
        ItemEvent(
            item, attributes={"brand": f"brand {item // 10_000}", "price": item, "size": "SML"[item % 3]}
        )
        for item in range(WIDE)
    ]
    events += [RatingEvent(f"user {number % 37}", number % 200, 1 + number % 5) for number in range(600)]
    learn(recommender, events)
    return recommender


def test_fields_gives_those_attributes_that_an_item_has(books):
    first, _, third = books.recommend(n=3, fields=["countries", "signed", "brand", "weight"]).items
    assert first.attributes == {"countries": ["DE", "AT"], "signed": True, "brand": "Ace"}
    assert third.attributes == {}
    first.attributes["countries"].clear()
    assert books.recommend(fields=["countries"]).items[0].attributes == {"countries": ["DE", "AT"]}
    assert books.recommend().items[0].attributes is None


def test_a_scenario_gives_defaults(books):
    check_scenarios(books)


@pytest.mark.parametrize("fields", [{"user_id": "ann"}, {"m": 3}, {"filter": {"price": {"under": 3}}}])
def test_a_bad_scenario_is_refused_with_the_settings(fields):
    with pytest.raises(StreamAppError, match="in home"):
        Recommender(scenarios={"home": fields})


@pytest.mark.parametrize("algorithm", ["blend", "popular", "trending", "popcs", "urpa"])
def test_an_item_is_listed_from_its_publication_until_it_expires(algorithm):
    now = NOW
    site = Recommender(clock=lambda: now)
    site.describe_item("old", "Old")
    site.describe_item("story", published_at=NOW + 100, expires_at=NOW + 200)
    site.rate("ann", "story", 5)
    for passed, is_listed in [
        (99, False),
        (100, True),
        (199, True),
        (200, False),
        (150, True),
        (10**6, False),
    ]:
        now = NOW + passed
        for explore in (0, 1):
            assert ("story" in ids(site.recommend(algorithm=algorithm, explore=explore))) == is_listed


def test_published_at_takes_times_in_any_form():
    site = Recommender()
    for day in (1, 2, 3):
        site.describe_item(day, published_at=f"2024-01-0{day}T00:00:00Z")
    moment = datetime(2024, 1, 2, tzinfo=UTC)
    for time in (moment, "2024-01-02", moment.timestamp(), 1000 * int(moment.timestamp())):
        assert sorted(ids(site.recommend(filter={"published_at": {"gte": time}}))) == ["2", "3"]


def nested(levels):
    return {"any": [nested(levels - 1)]} if levels > 1 else {"brand": "Tor"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"filter": {"colour": "red"}}, "names 'colour', which no item has"),
        ({"filter": {"any": [{"colour": {"exists": False}}]}}, "names 'colour'"),
        ({"filter": {"categories": "Books"}}, "names 'categories'"),
        ({"filter": {"published_at": {"gt": 0}}}, "names 'published_at'"),
        ({"filter": {"published_at": {"gt": "soon"}}}, "on 'published_at', timestamp 'soon' is neither"),
        ({"filter": {"categories": "Books > "}}, "on 'categories', a path .* has an empty level"),
        ({"filter": {"price": "5"}}, "'price' takes number, not '5'"),
        ({"filter": {"signed": 1}}, "'signed' takes true or false, not 1"),
        ({"filter": {"brand": {"lt": 3}}}, "'brand' takes text, not 3"),
        ({"filter": {"price": {"lt": "5"}}}, "on 'price', lt takes a number"),
        ({"filter": {"price": {"lt": float("nan")}}}, "lt takes text, a number"),
        ({"filter": {"price": 2**63}}, "eq takes text, a number"),
        ({"filter": {"price": None}}, "eq takes text, a number"),
        ({"filter": {"price": {"under": 5}}}, "under is not one of eq, ne"),
        ({"filter": {"price": {}}}, "on 'price' is empty"),
        ({"filter": {"brand": {"in": "Ace"}}}, "in takes a list"),
        ({"filter": {"brand": {"ne": ["Ace"]}}}, "ne takes one value"),
        ({"filter": {"brand": {"exists": 1}}}, "exists takes true or false"),
        ({"filter": {"any": {"brand": "Ace"}}}, "any takes a list of filters"),
        ({"filter": {"any": ["Ace"]}}, "a filter is an object"),
        ({"filter": nested(MAX_NESTING + 1)}, "limit of 8 levels"),
        ({"filter": {"any": [{"price": 1}] * (MAX_CONDITIONS // 2 + 1)}}, "limit of 1,000 conditions"),
        ({"filter": {"price": list(range(MAX_VALUES + 1))}}, "limit of 10,000 values"),
        ({"boost": [{"filter": {"colour": "red"}, "by": 2}]}, "names 'colour'"),
        ({"boost": [{"filter": {}, "by": 0}]}, r"boost\[0\].by"),
        ({"boost": [{"filter": {}, "by": 1e7}]}, r"boost\[0\].by"),
        ({"boost": [{"filter": {}, "by": 2}] * (MAX_RULES + 1)}, "<= 20"),
        ({"max_per": {"colour": 1}}, "max_per names 'colour'"),
        ({"max_per": {"published_at": 1}}, "max_per names 'published_at'"),
        ({"max_per": {"brand": 0}}, ">= 1"),
        ({"max_per": dict.fromkeys(map(str, range(MAX_RULES + 1)), 1)}, "<= 20"),
        ({"explore": 1.1}, "explore"),
        ({"novelty": -1}, "novelty"),
        ({"fields": ["price"] * 201}, "<= 200"),
    ],
)
def test_a_mistake_is_refused_by_name(books, fields, message):
    with pytest.raises(InvalidMessage, match=message):
        books.recommend(**fields)


def test_the_limits_themselves_are_allowed(books):
    assert ids(books.recommend(filter=nested(MAX_NESTING))) == ["kim"]
    assert ids(books.recommend(filter={"any": [{"price": 3}] * (MAX_CONDITIONS // 2)})) == ["kim"]
    assert ids(books.recommend(filter={"price": list(range(MAX_VALUES))})) == ["dune", "ubik", "kim"]
    assert len(books.recommend(max_per={"brand": 2**70}).items) == 4
    for algorithm in ("blend", "popular"):
        boost = [{"filter": {"brand": "Tor"}, "by": 1e6}, {"filter": {"signed": True}, "by": 1e-6}] * 10
        assert ids(books.recommend(algorithm=algorithm, boost=boost)) == ["kim", "emma", "ubik", "dune"]


def test_a_bad_filter_harms_no_other_request(books):
    good, bad = books.ranker.rank_many([Query(filter={"brand": "Tor"}), Query(filter={"brand": 1})])
    assert [item.item_id for item in good] == ["kim"] and isinstance(bad, InvalidMessage)


def test_a_name_goes_with_its_last_item_and_can_come_back():
    books = stock(Recommender())
    assert ids(books.recommend(filter={"signed": True})) == ["dune"]
    books.delete_item("dune")
    with pytest.raises(InvalidMessage, match="names 'signed'"):
        books.recommend(filter={"signed": True})
    books.describe_item("kim", attributes={"signed": True})
    assert ids(books.recommend(filter={"signed": True}, max_per={"signed": 1})) == ["kim"]


def test_values_that_python_takes_for_equal_are_told_apart():
    shop = Recommender()
    values = {"one": 1, "true": True, "long": 2**53, "longer": 2**53 + 1}
    for item, value in values.items():
        shop.describe_item(item, attributes={"code": value})
    for item, value in values.items():
        assert ids(shop.recommend(filter={"code": value})) == [item]
    assert len(shop.recommend(max_per={"code": 1}).items) == 4


def test_a_boost_keeps_a_faded_trend_ahead():
    site = Recommender(clock=lambda: NOW)
    for item, days in (("new", 0), ("old", 50), ("older", 51)):
        site.describe_item(item, attributes={"name": item})
        site.rate("ann", item, 5, timestamp=NOW - 86_400 * days)
    for by, expected in ((1.5, ["new", "old", "older"]), (3, ["new", "older", "old"])):
        assert (
            ids(site.recommend(algorithm="trending", boost=[{"filter": {"name": "older"}, "by": by}]))
            == expected
        )


@large
@pytest.mark.parametrize("algorithm", EVERY_ALGORITHM)
def test_one_item_in_ten_thousand_is_found(wide, algorithm):
    request = {"user_id": "user 1", "algorithm": algorithm, "seed_items": [1]}
    assert ids(wide.recommend(**request, filter={"brand": "brand 1"})) == ["10000"]
    assert "10000" in ids(wide.recommend(**request, max_per={"brand": 3}))
    replies = wide.recommend_many([{"filter": {"price": {"gte": WIDE - n}}} for n in range(1, 11)], **request)
    assert [len(reply.items) for reply in replies] == list(range(1, 11))
    assert all(int(item) > WIDE - 11 for reply in replies for item in ids(reply))


@large
@pytest.mark.parametrize("algorithm", ["blend", "similar", "popular", "popcs", "by_id"])
def test_a_boost_lifts_an_item_from_any_depth(wide, algorithm):
    # One of the last with a score above 0, which a factor can raise.
    request = {"algorithm": algorithm, "seed_items": [1]}
    deep = "195" if algorithm == "popular" else "9935"
    assert deep not in ids(wide.recommend(**request, n=100))
    assert ids(wide.recommend(**request, boost=[{"filter": {"price": int(deep)}, "by": 1e6}]))[0] == deep


@large
@pytest.mark.parametrize("algorithm", ["blend", "popcs"])
def test_rules_that_turn_nothing_away_leave_the_deepest_list_alone(wide, algorithm):
    request = {"user_id": "user 1", "algorithm": algorithm, "n": 1000}
    plain = wide.recommend(**request)
    assert (
        wide.recommend(**request, max_per={"price": 1}, boost=[{"filter": {"size": "S"}, "by": 1}]) == plain
    )


@pytest.fixture
def rounds(monkeypatch):
    """Notes each time that a list is laid out."""
    noted = []
    monkeypatch.setattr(rules, "lay_out", lambda *arguments: noted.append(1) or quotas.lay_out(*arguments))
    return noted


@large
def test_max_per_on_few_values_ends_a_list_at_once(wide, rounds):
    assert len(wide.recommend(n=1000, max_per={"size": 2}).items) == 6
    assert len(rounds) <= 2


@usual_only
def test_variants_that_rank_side_by_side_take_few_rounds(rounds):
    shop = Recommender(clock=lambda: NOW)
    learn(shop, [ItemEvent(item, group=item // 50) for item in range(10_000)])
    learn(shop, [RatingEvent("ann", item, 5 - item / 2_500) for item in range(10_000)])
    assert ids(shop.recommend(algorithm="popular", n=1000, seed_items=[7])) == list(
        map(str, range(50, 10_000, 50))
    )
    assert len(rounds) <= 7


@large
def test_more_rare_attributes_than_columns_are_kept():
    shop = Recommender(clock=lambda: NOW)
    learn(shop, [ItemEvent(item, attributes={f"name {item}": item}) for item in range(150)])
    for price in (0, 1):
        learn(shop, [ItemEvent(item, attributes={f"name {item}": item + price}) for item in range(150)])
        written = {"any": [{f"name {item}": {"gt": item}} for item in range(150)]}
        assert len(shop.recommend(n=1000, filter=written).items) == 150 * price
        assert ids(shop.recommend(filter={"name 149": 149 + price}, max_per={"name 148": 1})) == ["149"]
    assert len(shop.model.state.catalogue.attributes._columns) == 100


@large
def test_explore_takes_evenly_spread_places_and_says_why(wide):
    items = wide.recommend("user 1", n=30, explore=0.1, explain=True).items
    explored = {place: item for place, item in enumerate(items, 1) if item.source == exploring.SOURCE}
    assert list(explored) == [5, 15, 25]
    assert all(int(item.item_id) >= 200 and item.because[0].kind == "new" for item in explored.values())
    assert {item.source for item in wide.recommend(n=1000, explore=1).items} == {exploring.SOURCE}


@large
def test_explore_draws_in_proportion_to_the_weights():
    site = Recommender(clock=lambda: NOW)
    tick, hours = NOW - NOW % 60, {"new": 0, "fitting": 0, "shown": 0, "older": 2, "seen": 0, "worn": 0}
    learn(site, [ItemEvent(item, published_at=tick - 3600 * age) for item, age in hours.items()])
    learn(site, [ItemEvent("fitting", categories=["Sport"]), ItemEvent("seed", categories=["Sport"])])
    shown = {"shown": 1, "seen": 2, "worn": 2, "seed": 2}
    learn(site, [InteractionEvent(user, item, "impression") for item in shown for user in range(shown[item])])
    replies = site.recommend_many(map("visitor {}".format, range(4000)), n=1, explore=1, seed_items=["seed"])
    weights = {"new": 1, "fitting": 4.48, "shown": 1 / 8, "older": 1 / 8}
    expected = {item: 4000 * weight / sum(weights.values()) for item, weight in weights.items()}
    assert Counter(ids(reply)[0] for reply in replies) == pytest.approx(expected, rel=0.1, abs=25)
