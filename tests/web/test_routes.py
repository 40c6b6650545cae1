"""The routes of real workers without a token. The first test needs the shop as it was stocked."""

import gzip
import json
import re
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.harness import eventually
from tests.web.shop import Http, stock

SETTINGS = """
# A long wait, so that a busy test machine does not cost a reply its freshness.
freshness_wait = 20
scenarios.sale = { n = 1, filter = { price = { lte = 10 } }, fields = ["price"] }
"""


@pytest.fixture(scope="module")
def both(module_workers, module_settings):
    return [
        Http(worker.url) for worker in module_workers.start_both(module_settings, **tomllib.loads(SETTINGS))
    ]


@pytest.fixture(scope="module")
def shop(both):
    return stock(both[1])


@pytest.fixture(scope="module")
def learner(both, shop):
    return both[0]


def rating(user_id, **fields):
    return {"user_id": user_id, "item_id": "dune", "rating": 5} | fields


def history(shop, user_id):
    assert shop.post("/recommend", {}).json["fresh"]
    return shop.get(f"/console/history?user_id={user_id}").json


def events_published(shop):
    return shop.get("/console/activity").json["events"]


def test_the_worked_example_comes_back_over_http(shop):
    reply = shop.post("/recommend", {"request_id": 7, "user_id": "ann", "algorithm": "popcs"}).json
    assert (reply["request_id"], reply["user_id"], reply["fresh"]) == (7, "ann", True)
    assert [(item["title"], round(item["score"], 4)) for item in reply["items"]] == [
        ("Hyperion", 0.9394),
        ("Solaris", 0.5106),
        ("Persuasion", 0.3173),
        ("Ubik", 0.3140),
        ("Rebecca", 0.2741),
    ]


def test_the_examples_in_the_manual_work(shop):
    manual = (Path(__file__).parents[2] / "docs/http.md").read_text("utf-8")
    examples = re.findall(
        r"curl localhost:6066(\S+) -H 'Content-Type: application/json' \\\s+-d '(.+)'", manual
    )
    published, listed = (shop.post(path, body.encode()).json for path, body in examples)
    assert published == {"accepted": 2}
    assert [bool(item["because"]) for item in listed["items"]] == [True] * 3


def test_a_request_without_an_id_gets_one_of_its_own(shop):
    assert len({shop.post("/recommend", {}).json["request_id"] for _ in range(3)}) == 3


def test_a_request_id_has_the_limits_of_any_id(shop):
    assert "request_id has 257 bytes" in shop.post("/recommend", {"request_id": "x" * 257}).message


def test_a_list_reflects_the_event_posted_just_before_it(shop):
    for turn in range(20):
        user_id = f"quick{turn}"
        top = shop.listed(user_id=user_id)[0]
        shop.publish("feedback", {"user_id": user_id, "item_id": top, "kind": "seen"})
        reply = shop.post("/recommend", {"user_id": user_id}).json
        assert reply["fresh"]
        assert top not in [item["item_id"] for item in reply["items"]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"exlude": []}, "exlude"),
        ({"n": 0}, "$.n"),
        ({"n": 600, "offset": 600}, "1,000"),
        ({"algorithm": "best"}, "best"),
        ({"algorithm": "similar"}, "seed_items"),
        ({"user_id": "x" * 257}, "256"),
        ({"exclude": list(range(10_001))}, "10000"),
        ({"filter": {"colour": "red"}}, "colour"),
        ({"filter": {"price": {"below": 3}}}, "below"),
        ({"scenario": "home"}, "[scenarios.home]"),
        ({"reply_to": "recs.recommendations.mine"}, "reply_to"),
    ],
)
def test_a_bad_request_gets_an_error_reply_that_names_the_cause(shop, fields, cause):
    answer = shop.post("/recommend", {"request_id": "r1", **fields})
    assert answer.error == (400, "invalid_request")
    assert answer.json["request_id"] == "r1"
    assert cause in answer.message


@pytest.mark.parametrize("path", ["/recommend", "/events/ratings"])
@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"null", b'{"user_id": "\xff"}', b'{"n": NaN}', b"[" * 100_000, b'{"x":' * 100_000],
    ids=["empty", "cut", "null", "not UTF-8", "NaN", "deep array", "deep object"],
)
def test_a_body_that_is_no_message_is_refused(shop, path, body):
    assert shop.post(path, body).status == 400


@pytest.mark.parametrize(
    ("topic", "event", "cause"),
    [
        ("ratings", rating("bad", rating=7), "rating 7 is outside the scale 0..5"),
        ("ratings", {"user_id": "bad", "item_id": "dune"}, "`rating`"),
        ("ratings", rating(""), "user_id"),
        ("ratings", rating("bad", timestamp="2200-01-01T00:00:00Z"), "a day ahead"),
        ("feedback", {"user_id": "bad", "item_id": "dune", "kind": "hated"}, "hated"),
        ("items", {"item_id": "dune", "titel": "Dune"}, "needs title"),
        ("items", {"item_id": "dune", "categories": [">".join("x" * 17)]}, "16 levels"),
        ("users", {"user_id": "bad"}, "needs interests"),
        ("interactions", {"user_id": "bad", "item_id": "dune", "kind": "refund"}, "[kinds]"),
        ("items", {"item_id": "dune", "attributes": {"size": {"cm": 3}}}, "$.attributes"),
        ("items", {"item_id": "dune", "attributes": {"any": 1}}, "cannot be named any"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause(shop, topic, event, cause):
    answer = shop.post(f"/events/{topic}", event)
    assert answer.error == (400, "invalid_event")
    assert cause in answer.message


@pytest.mark.parametrize("bad", [rating("whole", rating=9), rating("whole", rating="five"), 3])
def test_an_array_with_one_bad_event_publishes_nothing(shop, bad):
    before = events_published(shop)
    answer = shop.post("/events/ratings", [*[rating("whole")] * 1200, bad, rating("whole")])
    assert answer.error == (400, "invalid_event")
    assert "index 1200" in answer.message
    assert events_published(shop) == before
    assert shop.post("/events/ratings", [rating("whole")] * 1200).json == {"accepted": 1200}
    assert events_published(shop) == before + 1200


@pytest.mark.parametrize("size", [1, 2])
def test_many_callers_can_publish_at_once(shop, size):
    before = events_published(shop)
    with ThreadPoolExecutor(100) as callers:
        answers = callers.map(lambda _: shop.post("/events/ratings", [rating("crowd")] * size), range(500))
        assert {answer.status for answer in answers} == {202}
    assert events_published(shop) == before + 500 * size


def test_an_empty_array_is_accepted(shop):
    assert shop.post("/events/items", b" []").json == {"accepted": 0}


def test_undated_events_take_effect_in_the_order_given(shop):
    erase, interested = {"user_id": "back", "erase": True}, {"user_id": "back", "interests": ["Philosophy"]}
    shop.publish("users", [erase, interested])
    assert history(shop, "back")["interests"] == ["Philosophy"]
    shop.publish("users", [interested, erase])
    assert history(shop, "back")["interests"] == []


def test_a_body_past_the_limit_is_refused_compressed_or_not(shop):
    body = json.dumps({"item_id": "long", "title": "x" * 1_000_000}).encode()
    assert shop.post("/events/items", body).error == (413, "too_large")
    zipped = {"Content-Encoding": "gzip"}
    assert shop.post("/events/items", gzip.compress(body), zipped).error == (413, "too_large")
    assert shop.post("/recommend", gzip.compress(b"{}"), zipped).status == 200
    assert shop.post("/recommend", b"{} is not gzip", zipped).status == 400


def test_an_event_of_the_largest_size_is_taken(shop):
    body = b'{"item_id":"long","available":false,"title":"%s"}'
    assert shop.post("/events/items", body % (b"x" * (1_000_002 - len(body)))).status == 202


def test_unknown_routes_and_methods_are_answered_in_json(shop, learner):
    assert shop.post("/events/clicks", {}).error == (404, "not_found")
    assert shop.get("/static/missing.js").error == (404, "not_found")
    assert shop.get("/recommend").error == (405, "method_not_allowed")
    assert learner.post("/recommend", {}).error == learner.get("/").error == (404, "not_found")


def test_both_workers_are_healthy(shop, learner):
    for worker in (shop, learner):
        answer = worker.get("/health")
        assert (answer.status, answer.json) == (200, {"status": "ok"})


def test_metrics_count_replies_and_events(shop, learner, module_settings):
    shop.settle()
    served, learned = shop.metrics(), learner.metrics()
    shop.publish("ratings", [rating("counted"), rating("counted", item_id="ubik")])
    for request in ({}, {}, {"n": 0}, {"algorithm": "best"}):
        shop.post("/recommend", request)
    shop.settle()

    def growth(worker, before, name):
        return worker.metrics()[f"stream_app_{name}"] - before[f"stream_app_{name}"]

    assert growth(shop, served, "replies_total fresh") == 2
    assert growth(shop, served, "replies_total error") == 2
    assert growth(shop, served, "request_seconds_count") == 4
    assert growth(shop, served, "ratings") == 2
    assert growth(learner, learned, f"events_total {module_settings.namespace}.ratings") == 2
    assert learned["process_resident_memory_bytes"] > 10_000_000


def test_the_console_gets_the_latest_dead_letters_first(shop, learner, module_settings):
    topic = f"{module_settings.namespace}.ratings"
    producer = Producer({"bootstrap.servers": module_settings.kafka})
    for count, stars in enumerate((8, 9), 1):
        producer.produce(topic, json.dumps(rating("dead", rating=stars)))
        assert producer.flush(30) == 0
        name = f"stream_app_dead_letters_total {topic}"
        eventually(lambda name=name, count=count: learner.metrics().get(name) == count)
    letters = shop.get("/console/dead-letters").json
    assert [letter["error"] for letter in letters] == [
        "rating 9 is outside the scale 0..5",
        "rating 8 is outside the scale 0..5",
    ]
    assert shop.get("/console/activity").json["status"]["dead_letters"] == 2


def test_the_console_gets_a_history_newest_first(shop):
    shop.publish("ratings", rating("reader", rating=4, timestamp=1_700_000_000))
    shop.publish("feedback", {"user_id": "reader", "item_id": "emma", "kind": "unwanted"})
    assert history(shop, "reader")["entries"] == [
        {
            "item_id": "emma",
            "title": "Emma",
            "rating": None,
            "mark": "unwanted",
            "interaction": None,
            "time": pytest.approx(time.time(), abs=60),
        },
        {
            "item_id": "dune",
            "title": "Dune",
            "rating": 4,
            "mark": None,
            "interaction": None,
            "time": 1_700_000_000,
        },
    ]
    assert history(shop, "nobody")["entries"] == []
    assert shop.get("/console/history").error == (400, "invalid_request")


def test_interactions_count_once_and_follow_a_merge(shop):
    shop.settle()
    before = shop.metrics()["stream_app_interactions"]
    view = {"user_id": "cookie", "item_id": "dune", "kind": "view", "timestamp": 1_700_000_000}
    shop.publish("interactions", [view, view])
    shop.publish("users", {"user_id": "member", "merge_from": "cookie"})
    assert [entry["interaction"] for entry in history(shop, "member")["entries"]] == ["view"]
    assert "dune" not in shop.listed(user_id="member")
    assert shop.listed(user_id="member", repeats="only") == ["dune"]
    eventually(lambda: shop.metrics()["stream_app_interactions"] == before + 1)


def test_attributes_are_filtered_on_and_a_scenario_gives_defaults(shop):
    prices = {"dune": 9.5, "emma": 4, "ubik": 20}
    shop.publish("items", [{"item_id": id, "attributes": {"price": price}} for id, price in prices.items()])
    assert shop.listed(filter={"price": {"gt": 10}}) == ["ubik"]
    assert shop.post("/recommend", {"filter": {"price": "4"}}).error == (400, "invalid_request")
    (item,) = shop.post("/recommend", {"scenario": "sale"}).json["items"]
    assert item["attributes"] == {"price": prices[item["item_id"]]}
    assert sorted(shop.listed(scenario="sale", n=10)) == ["dune", "emma"]


def test_the_console_finds_users_items_and_categories(shop):
    assert shop.get("/console/users?q=ann").json == ["ann"]
    assert shop.get("/console/items?q=SOLAR").json == [{"item_id": "solaris", "title": "Solaris"}]
    assert shop.get("/console/users?q=%FF%00.*").json == shop.get("/console/items?q=%FF%00.*").json == []
    assert "Fiction > SF" in shop.get("/console/categories").json


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:6066", "[::1]:6066"])
def test_loopback_may_be_called_by_any_of_its_names(shop, host):
    assert shop.post("/recommend", {}, {"Host": host, "Origin": f"http://{host}"}).status == 200


@pytest.mark.parametrize(
    "host", ["shop.example", "localhost.shop.example", "127.0.0.1.shop.example:6066", "localhost:1@x", ""]
)
def test_a_name_that_merely_resolves_to_loopback_is_refused(shop, learner, host):
    for worker, path in ((shop, "/"), (shop, "/console/users"), (shop, "/health"), (learner, "/metrics")):
        assert worker.get(path, {"Host": host}).error == (403, "forbidden")


@pytest.mark.parametrize("origin", ["https://shop.example", "null", "http://127.0.0.1:1"])
def test_pages_of_other_origins_are_refused(shop, origin):
    assert shop.post("/events/ratings", rating("forged"), {"Origin": origin}).error == (403, "forbidden")
    preflight = shop.call("OPTIONS", "/recommend", None, {"Origin": origin})
    assert preflight.status == 403
    assert "Access-Control-Allow-Origin" not in preflight.headers


@pytest.mark.parametrize(
    "content_type", ["text/plain", "text/plain; application/json", "application/x-www-form-urlencoded", ""]
)
def test_what_a_form_can_send_is_refused(shop, content_type):
    answer = shop.post("/events/ratings", rating("forged"), {"Content-Type": content_type})
    assert answer.error == (415, "unsupported_media_type")


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/console/users", "/missing"])
def test_no_answer_can_be_framed_embedded_or_sniffed(shop, path):
    headers = shop.get(path).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert headers["X-Content-Type-Options"] == "nosniff"
