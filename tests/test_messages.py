import json
import math
from collections import Counter
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import now
from stream_app.contract.messages import EVENT_TYPES, RatingEvent, Request, build, category_paths, decode
from stream_app.contract.query import query_of
from stream_app.contract.scale import Scale
from stream_app.contract.unknown_fields import EventDecoder
from stream_app.errors import InvalidMessage
from stream_app.schemas import schemas


def test_a_path_is_the_same_however_it_is_written():
    spellings = ["Old films>Comédie", " Old\xa0films > Come\u0301die ", ["Old  films", "Comédie"]]
    assert category_paths(spellings, "categories") == [("Old films", "Comédie")]


def test_numpy_values_are_taken_and_nan_is_no_removal():
    event = build(
        {"user_id": np.int64(7), "item_id": np.str_("dune"), "rating": np.float32(4.5)}, RatingEvent
    )
    assert event == RatingEvent(7, "dune", 4.5)
    with pytest.raises(InvalidMessage, match="rating nan"):
        ChangeBuilder(Scale()).add(
            build({"user_id": 7, "item_id": 8, "rating": math.nan}, RatingEvent), now()
        )


def test_the_schemas_on_disk_are_current():
    folder = Path(__file__).parents[1] / "schemas"
    on_disk = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    assert len(on_disk) == 8
    assert on_disk == json.loads(json.dumps(schemas())), "run: python -m stream_app.schemas schemas"


def is_taken(topic, message):
    value = json.dumps(message).encode()
    try:
        if topic in EVENT_TYPES:
            ChangeBuilder(Scale()).add(EventDecoder(EVENT_TYPES[topic]).decode(value, Counter()), now())
        else:
            query_of(decode(value, msgspec.json.Decoder(Request)))
    except InvalidMessage:
        return False
    return True


PAIR, ITEM, ASK = {"user_id": "ann", "item_id": "dune"}, {"item_id": "dune"}, {"request_id": 1}


@pytest.mark.parametrize(
    ("topic", "good", "bad"),
    [
        ("feedback", PAIR | {"kind": "unwanted", "score": 1}, {"kind": "liked"}),
        ("feedback", PAIR | {"kind": "liked", "score": None}, {"score": 0}),
        ("recommend-requests", ASK | {"algorithm": "similar", "seed_items": [1]}, {"seed_items": []}),
        ("recommend-requests", ASK | {"algorithm": "similar", "seed_items": [1]}, {"seed_items": None}),
        ("recommend-requests", ASK, {"algorithm": "similar"}),
        ("recommend-requests", ASK | {"categories": ["a > b"]}, {"categories": ["a > "]}),
        ("recommend-requests", ASK | {"exclude": ["é" * 128]}, {"exclude": ["é" * 129]}),
        ("items", ITEM | {"categories": [" a b >c"]}, {"categories": ["a >  > c"]}),
        ("items", ITEM | {"categories": [["a", ">"]]}, {"categories": [["a", " "]]}),
        ("items", ITEM | {"categories": []}, {"categories": [[]]}),
        ("users", {"user_id": 7, "interests": [">".join("a" * 16)]}, {"interests": [">".join("a" * 17)]}),
        ("users", {"user_id": 7, "interests": [["a"] * 16]}, {"interests": [["a"] * 17]}),
        ("users", {"user_id": "港" * 85, "erase": True}, {"user_id": "港" * 86}),
        ("users", {"user_id": "😀" * 64, "erase": True}, {"user_id": "😀" * 65}),
        ("users", {"user_id": "a" * 256, "erase": True}, {"user_id": "a" * 257}),
        ("ratings", PAIR | {"rating": 5, "timestamp": 0}, {"timestamp": -1}),
        ("ratings", PAIR | {"rating": 5, "timestamp": "1700000000"}, {"timestamp": "yesterday"}),
        ("ratings", PAIR | {"rating": 5, "__deleted": "false"}, {"__deleted": "true"}),
        ("ratings", PAIR | {"rating": None, "__deleted": "true"}, {"rating": 5}),
        ("feedback", PAIR | {"kind": "undo", "__op": "d"}, {"kind": "liked"}),
        ("users", {"user_id": 7, "interests": [], "is_deleted": 0}, {"is_deleted": 1}),
        ("items", ITEM | {"title": "Dune", "in_stock": True}, {"in_stock": False}),
        ("items", ITEM | {"available": True, "in_stock": False}, {"is_deleted": True}),
    ],
)
def test_the_schemas_and_the_code_agree(topic, good, bad):
    fits = jsonschema.Draft202012Validator(schemas()[topic]).is_valid
    assert fits(good) and is_taken(topic, good)
    assert not fits(good | bad) and not is_taken(topic, good | bad)


def test_unknown_fields_are_counted_under_a_bounded_number_of_names():
    decoder, unknown = EventDecoder(RatingEvent), Counter()
    for extra in ({"source": "app"}, {}, {"source": [1e400], "x" * 99: 1}, *({n: 1} for n in range(200))):
        value = json.dumps(PAIR | {"rating": 5} | extra).replace("Infinity", "1e400").encode()
        assert decoder.decode(value, unknown).rating == 5
    assert (len(unknown), unknown["source"], unknown["x" * 64], unknown["(others)"]) == (101, 2, 1, 102)


TEXT = st.text(st.characters(codec=None), max_size=8) | st.sampled_from(
    ["unwanted", "a > b", "0001-01-01T00:00+10:00"]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
VALID = {
    "user_id": "ann",
    "item_id": "dune",
    "rating": 5,
    "kind": "unwanted",
    "title": "Dune",
    "interests": [],
}


@st.composite
def damaged_messages(draw):
    message_type = draw(st.sampled_from([*EVENT_TYPES.values(), Request]))
    fields = {"request_id": "r"} if message_type is Request else VALID
    junk = draw(st.dictionaries(st.sampled_from(message_type.__struct_fields__), JUNK, max_size=2))
    value = bytearray(json.dumps(fields | junk).encode())
    for place, byte in draw(
        st.lists(st.tuples(st.integers(0, len(value) - 1), st.integers(0, 255)), max_size=1)
    ):
        value[place] = byte
    return message_type, bytes(value)


@given(damaged_messages())
@settings(max_examples=1_500, derandomize=True, deadline=None)
def test_any_message_is_either_usable_or_refused_whole(message):
    message_type, value = message
    built = ChangeBuilder(Scale())
    empty = msgspec.msgpack.encode(built.changes)
    try:
        if message_type is Request:
            usable = query_of(decode(value, msgspec.json.Decoder(Request)))
        else:
            usable = built.add(EventDecoder(message_type).decode(value, Counter()), now()) or built.changes
    except InvalidMessage as error:
        assert 0 < len(str(error).encode()) < 2_000
        assert msgspec.msgpack.encode(built.changes) == empty
    else:
        assert msgspec.msgpack.encode(usable) != empty


def test_a_filter_of_any_depth_is_refused_as_a_bad_request():
    """Near the interpreter's limit, it can be decoded and still be too deep for the next step."""
    decoder = msgspec.json.Decoder(Request)
    for depth in (*range(800, 1001), 1490, 9_990, 100_000):
        value = b'{"request_id": 1, "filter": {"price": {"eq": %s1%s}}}' % (b'{"a":' * depth, b"}" * depth)
        with pytest.raises(InvalidMessage):
            query_of(decode(value, decoder))
