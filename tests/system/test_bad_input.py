"""What is wrong with one message ends with that message."""

import json
import time
from pathlib import Path

import jsonschema
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from tests.system.stored import settle

RATING = {"user_id": "ann", "item_id": "dune", "rating": 5}
DEEP = b"[" * 200_000 + b"]" * 200_000

BAD_EVENTS = [
    ("ratings", b"not json", "malformed"),
    ("ratings", b"", "truncated"),
    ("ratings", None, "tombstone"),
    ("ratings", b"[1, 2]", "Expected `object`"),
    ("ratings", b'{"user_id": "\xff", "item_id": "dune", "rating": 5}', "UTF-8"),
    ("ratings", b'{"user_id": "ann", "item_id": "dune", "rating": NaN}', "malformed"),
    ("ratings", b'{"user_id": "ann", "item_id": "dune", "rating": 1e999}', "rating"),
    (
        "ratings",
        b'{"user_id": "ann", "item_id": "dune", "rating": 1, "extra": %s}' % DEEP,
        "nested too deeply",
    ),
    ("ratings", RATING | {"rating": 7}, "rating 7 is outside the scale 0..5"),
    ("ratings", RATING | {"rating": "5"}, "rating"),
    ("ratings", RATING | {"rating": True}, "rating"),
    ("ratings", {"user_id": "ann", "item_id": "dune"}, "missing required field `rating`"),
    ("ratings", RATING | {"user_id": ""}, "user_id has 0 bytes"),
    ("ratings", RATING | {"user_id": 1.5}, "user_id"),
    ("ratings", RATING | {"item_id": "é" * 129}, "item_id has 258 bytes; an id has 1 to 256"),
    ("ratings", RATING | {"timestamp": "yesterday"}, "RFC 3339"),
    ("ratings", RATING | {"timestamp": time.time() + 2 * 86_400}, "a day ahead"),
    ("ratings", RATING | {"padding": "x" * 1_000_000}, "the limit is 1 MB"),
    ("feedback", {"user_id": "ann", "item_id": "dune", "kind": "hated"}, "kind"),
    ("feedback", {"user_id": "ann", "item_id": "dune", "kind": "unwanted", "score": 9}, "score 9 is outside"),
    ("items", {"item_id": "dune", "titel": "Dune"}, "needs title, categories, available"),
    ("items", None, "tombstone"),
    ("items", {"item_id": "dune", "attributes": {"any": 1}}, "cannot be named any"),
    ("items", {"item_id": "dune", "expires_at": "soon"}, "expires_at 'soon' is neither"),
    ("interactions", {"user_id": "ann", "item_id": "dune", "kind": "refund"}, "the settings table [kinds]"),
    ("items", {"item_id": "dune", "categories": [str(n) for n in range(201)]}, "200"),
    ("items", {"item_id": "dune", "categories": [">".join("a" * 17)]}, "16 levels"),
    ("users", {"user_id": "ann"}, "needs interests"),
    ("recommend-requests", b"not json", "malformed"),
    ("recommend-requests", None, "tombstone"),
    ("recommend-requests", {"user_id": "ann"}, "request_id"),
    ("recommend-requests", {"request_id": "r" * 257}, "request_id has 257 bytes"),
]

BAD_REQUESTS = [
    ({"exlude": ["dune"]}, "invalid_request", "exlude"),
    ({"algorithm": "urpa-paper"}, "invalid_request", "is not one of blend"),
    ({"algorithm": "similar"}, "invalid_request", "seed_items"),
    ({"n": 0}, "invalid_request", "$.n"),
    ({"n": 600, "offset": 401}, "invalid_request", "the limit is 1,000"),
    ({"exclude": list(range(10_001))}, "invalid_request", "10000"),
    ({"candidates": list(range(10_001))}, "invalid_request", "10000"),
    ({"seed_items": list(range(10_001))}, "invalid_request", "10000"),
    ({"interests": ["a"] * 201}, "invalid_request", "200"),
    ({"user_id": ["ann"]}, "invalid_request", "user_id"),
    ({"user_id": "x" * 1_000_000}, "invalid_request", "1 MB"),
    ({"reply_to": "other.ratings"}, "bad_reply_to", "starts with"),
]


def assert_fits_schema(topic, message):
    jsonschema.validate(
        message, json.loads((Path(__file__).parents[2] / f"schemas/{topic}.json").read_text())
    )


@pytest.mark.parametrize(("topic", "value", "cause"), BAD_EVENTS, ids=range(len(BAD_EVENTS)))
def test_a_dead_letter_names_the_cause_and_the_next_message_is_handled(outsider, system, topic, value, cause):
    before = settle(system)
    outsider.publish(topic, value)
    letter = outsider.next_dead_letter()
    assert cause in letter["error"]
    assert letter["topic"] == f"{system.namespace}.{topic}"
    assert len(letter["value"] or "") <= 2_000
    assert_fits_schema("dead-letters", letter)

    item = f"after-{before.dead_letters}"
    outsider.publish("ratings", RATING | {"item_id": item})
    assert outsider.item_ids(algorithm="popular", candidates=[item]) == [item]
    after = settle(system)
    assert (after.dead_letters, after.ratings) == (before.dead_letters + 1, before.ratings + 1)


@pytest.mark.parametrize(("fields", "code", "cause"), BAD_REQUESTS, ids=range(len(BAD_REQUESTS)))
def test_a_bad_request_gets_an_error_reply(outsider, fields, code, cause):
    reply = outsider.ask(**fields)
    assert reply["error"]["code"] == code
    assert cause in reply["error"]["message"]
    assert_fits_schema("recommendations", reply)
    assert_fits_schema("recommendations", outsider.ask(explain=True))


def test_reply_to_must_exist(outsider, system):
    topic = f"{system.namespace}.recommendations.shop"
    assert outsider.ask(reply_to=topic)["error"]["code"] == "bad_reply_to"

    admin = AdminClient({"bootstrap.servers": system.kafka})
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    outsider.publish("recommend-requests", {"request_id": "mine", "reply_to": topic})
    assert "items" in outsider.reply_to("mine", "recommendations.shop")


def test_a_reply_topic_that_takes_nothing_holds_up_no_one(outsider, system):
    topic = f"{system.namespace}.recommendations.tiny"
    admin = AdminClient({"bootstrap.servers": system.kafka})
    admin.create_topics([NewTopic(topic, 1, config={"max.message.bytes": "10"})])[topic].result()
    assert outsider.ask(reply_to=topic)["error"]["code"] == "bad_reply_to"
    assert "items" in outsider.ask()


def test_enormous_titles_do_not_cost_anyone_their_list(outsider):
    books = ["tome1", "tome2"]
    outsider.publish("items", *({"item_id": book, "title": "x" * 900_000} for book in books))
    assert [item["title"] for item in outsider.ask(candidates=books)["items"]] == ["x" * 299 + "…"] * 2


def test_odd_ids_stay_distinct_and_come_back_unchanged(outsider):
    ids = [
        "a:b",
        "a",
        "*",
        "{a}",
        "a b",
        " a",
        "a\x00",
        "a\n",
        "\x1b[2J",
        "книга",
        "本",
        "📚",
        "é",
        "e\u0301",
        "7",
        "007",
        "x" * 256,
    ]
    outsider.publish("ratings", *({"user_id": each, "item_id": each, "rating": 5} for each in ids))
    for each in ids:
        reply = outsider.ask(user_id=each, candidates=ids, n=100)
        assert (reply["user_id"], reply["key"]) == (each, each)
        assert {item["item_id"] for item in reply["items"]} == set(ids) - {each}
    assert outsider.item_ids(user_id=7, candidates=[7, "007"]) == ["007"]
