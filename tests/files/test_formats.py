"""JSON Lines and Parquet."""

import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_app.contract.messages import ItemEvent

MOMENT = datetime(2024, 1, 31, tzinfo=UTC)


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def test_json_lines(ratings):
    text = """
        {"user_id": 7, "item_id": "007", "rating": 4.5, "timestamp": "2024-01-31", "more": {"a": []}}

        {"time": 1706659200000, "rating": "3", "item_id": 12.0, "user_id": " ann "}
        {"user_id": 12345678901234567890123, "item_id": "x", "rating": null}
    """
    assert ratings(gzip.compress(text.encode())) == [
        ("7", "007", 4.5, MOMENT.timestamp()),
        (" ann ", "12", 3, MOMENT.timestamp()),
        ("12345678901234567890123", "x", None, 0),
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"user": 1, "item": 2, "score": 3}', "the rating is missing"),
        ('{"user": null, "item": 2, "rating": 1}', "the user id is missing"),
        ('{"user": true, "item": 2, "rating": 1}', "neither text nor a number"),
        ('{"user": 1, "item": [2], "rating": 1}', "neither text nor a number"),
        ('{"user": 1, "item": 2, "rating": true}', "not a number"),
        ('{"user": 1, "item": 2, "rating": 1, "time": {}}', "neither text nor a number"),
        ('{"user": 1, "item": 2, "rating": NaN}', "not one JSON object"),
        ('{"user": "\\ud800", "item": 2, "rating": 1}', "not one JSON object"),
        ('{"user": ' + "[" * 100_000, "not one JSON object"),
        ("[1, 2, 3]", "not one JSON object"),
    ],
    ids=lambda value: value[:50],
)
def test_bad_json_lines(ratings, refusal, line, expected):
    text = '{"user": 1, "item": 1, "rating": 5}\n' * 300 + line
    message = refusal(ratings, text)
    assert "line 301: " in message
    assert expected in message
    assert len(ratings(text, skip_bad_rows=True)) == 300


@pytest.mark.parametrize("text", ['[{"user": 1}]', '[\n {"user": 1}\n]', '{\n "user": 1\n}'])
def test_other_json_is_told_the_way(ratings, refusal, text):
    assert "object a line" in refusal(ratings, text)


def test_an_id_in_braces_is_not_json(ratings):
    assert ratings("{5F-A1},dune,4\n") == [("{5F-A1}", "dune", 4, 0)]


@pytest.mark.parametrize(
    "times",
    [
        pa.array([MOMENT], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([MOMENT], pa.timestamp("ms")),
        [date(2024, 1, 31)],
        [1706659200],
        [1706659200000.0],
        ["31 Jan 2024"],
    ],
)
def test_parquet_times(ratings, times):
    assert ratings(parquet(user=["a"], item=["b"], rating=[1], time=times)) == [
        ("a", "b", 1, MOMENT.timestamp())
    ]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("values", [pa.array([4.1], pa.float32()), [Decimal("4.10")], ["4,1"]])
def test_parquet_ids_and_ratings(ratings, values, pack):
    content = parquet(rating=values, userId=[7806397051.0], movieId=pa.array(["007"]).dictionary_encode())
    assert ratings(pack(content)) == [("7806397051", "007", 4.1, 0)]


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_a_missing_parquet_rating_is_a_bad_row(ratings, refusal, missing):
    content = parquet(user=range(5_000), item=range(5_000), rating=[1.0] * 4_999 + [missing])
    assert "row 5000: the rating is missing" in refusal(ratings, content)


def test_parquet_items(items):
    content = parquet(id=[1, 2], title=["Dune", None], genres=[["A > B", "C"], None], available=[None, False])
    assert items(content) == [
        ItemEvent("1", "Dune", ["A > B", "C"], timestamp=0),
        ItemEvent("2", available=False, timestamp=0),
    ]
