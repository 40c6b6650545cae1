import json
import math
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.changes import ChangeBuilder
from stream_app.dating import microseconds, now, rfc3339
from stream_app.errors import InvalidMessage
from stream_app.messages import EVENT_TYPES, RatingEvent, Request, build, category_paths, decode
from stream_app.query import query_of
from stream_app.scale import Scale
from stream_app.schemas import schemas

MARCH = int(datetime(2026, 3, 1, 10, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-01T10:00:00Z",
        "2026-03-01t10:00:00z",
        "2026-03-01 10:00:00",
        "2026-03-01T12:00:00+02:00",
        MARCH,
        MARCH * 1000,
    ],
)
def test_every_spelling_of_a_time_is_the_same_moment(spelling):
    assert microseconds(spelling) == MARCH * 1_000_000


def test_microseconds_survive_text_and_seconds():
    time = MARCH * 1_000_000 + 123_457
    assert microseconds(rfc3339(time)) == microseconds(time / 1e6) == time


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
    assert len(on_disk) == 7
    assert on_disk == json.loads(json.dumps(schemas())), "run: python -m stream_app.schemas schemas"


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
        decoded = decode(value, msgspec.json.Decoder(message_type))
        usable = query_of(decoded) if message_type is Request else built.add(decoded, now()) or built.changes
    except InvalidMessage as error:
        assert 0 < len(str(error).encode()) < 2_000
        assert msgspec.msgpack.encode(built.changes) == empty
    else:
        assert msgspec.msgpack.encode(usable) != empty
