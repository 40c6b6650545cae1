"""Whatever a file holds, it is read into events that a worker takes, or refused in one line."""

import csv
import gzip
import io
import os
import tracemalloc

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import now
from stream_app.contract.messages import ItemEvent, RatingEvent, decode
from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.files.ratings import RatingsFile

fuzz = settings(derandomize=True, deadline=None, max_examples=int(os.environ.get("FUZZ_EXAMPLES", 250)))

WORDS = (
    "user item rating time id title genres available 1 007 4.5 4,5 1,234 -1 1e400 NaN null true 45322 "
    "20240131 1700000000 01/02/2024 2024-02-30 Jan 10:00 pm +25:00 ９ ² "
    "sep= # > | [ ] { } ' \" \\ \0 \x1b \ufeff é"
)
cells = st.lists(st.sampled_from([*WORDS.split(" "), " ", "\n", "\r"]), max_size=3).map("".join)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | cells,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(cells, inner, max_size=2),
    max_leaves=4,
)
KEYS = ["user", "item", "rating", "timestamp", "title", "genres", "available"]
GOOD = dict(zip(KEYS, ["ann", "dune", "5", "1700000000", "Dune", "SF", "true"], strict=True))
options = st.fixed_dictionaries(
    {"skip_bad_rows": st.booleans()},
    optional={
        "date_order": st.sampled_from(["dmy", "ymd"]),
        "decimal": st.sampled_from(".,"),
    },
)


def as_parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue()


def as_json_lines(rows):
    return b"\n".join(map(msgspec.json.encode, rows))


def as_text(rows, separator=","):
    return "\n".join(separator.join(row) for row in [KEYS, *(row.values() for row in rows)]).encode()


SAMPLES = [write([GOOD] * 3) for write in (as_parquet, as_json_lines, as_text)]


@pytest.fixture(scope="module")
def check(ratings, items):
    def rating_events(content, **options):
        return [RatingEvent(*row) for row in ratings(content, Scale(), **options)]

    def read_both_ways(content, **options):
        for read, event_type in ((rating_events, RatingEvent), (items, ItemEvent)):
            try:
                events = read(content, **options)
            except StreamAppError as error:
                assert str(error).isprintable()
                assert len(str(error)) < 2_000
                continue
            assert events
            for event in events:
                sent = decode(msgspec.json.encode(event), msgspec.json.Decoder(event_type))
                ChangeBuilder(Scale()).add(sent, now())

    return read_both_ways


def nearly_good(values):
    changes = st.dictionaries(st.sampled_from(KEYS), values, max_size=2)
    return st.lists(changes.map(GOOD.__or__), min_size=1, max_size=4)


@fuzz
@given(nearly_good(cells), st.sampled_from([",", ";", "\t", "::", " "]), st.booleans(), options)
def test_odd_cells(check, rows, separator, has_header, options):
    text = as_text(rows, separator)
    check(text if has_header else text.partition(b"\n")[2], **options)


@fuzz
@given(nearly_good(json_values), options)
def test_odd_json(check, rows, options):
    check(as_json_lines(rows), **options)


@fuzz
@given(st.lists(st.lists(cells, max_size=5).map(",".join), max_size=5).map("\n".join), options)
def test_odd_layouts(check, text, options):
    check(text, **options)


@fuzz
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.sampled_from([*KEYS, "-", "=", ",", ",", "0", "1", "3", "99", "x"]), max_size=7).map("".join),
    st.none() | st.sampled_from([",", "::", "tab", "'", '"', "\\", "\0", "]", "é"]),
)
def test_odd_options(check, content, columns, separator):
    check(content, columns=columns, separator=separator)


@fuzz
@given(st.sampled_from([b"", *SAMPLES, *map(gzip.compress, SAMPLES)]), st.data(), options)
def test_damaged_bytes(check, content, data, options):
    start = data.draw(st.integers(0, len(content)))
    junk = data.draw(st.binary(max_size=8))
    end = data.draw(st.sampled_from([start, start + len(junk), len(content)]))
    check(content[:start] + junk + content[end:], **options)


ids = st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff"), min_size=1, max_size=8).map(
    "<{}>".format
)


@fuzz
@given(st.lists(st.tuples(ids, ids, st.floats(0, 5)), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_a_csv_writer_wrote_comes_back(ratings, rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([KEYS[:3], *rows])
    assert ratings(file.getvalue()) == [(*row, 0) for row in rows]


def test_a_gzip_cut_short_is_refused_even_when_skipping(ratings, refusal):
    content = gzip.compress("".join(f"{number},dune,4\n" for number in range(50_000)).encode())
    assert "cut short" in refusal(ratings, content[:-100], skip_bad_rows=True)


def peak_bytes(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"", b"a"),
        (b"a,b,4\n" * 300, b","),
        (b'{"user": ', b"["),
        (b"a,b,4\n" * 300 + b'a,"', b"x" * 99_999 + b"\n"),
    ],
    ids=["one word", "commas", "nesting", "open quote"],
)
def test_an_endless_row_is_refused_in_little_memory(ratings, refusal, start, piece):
    content = gzip.compress(start) + gzip.compress(piece * (1_000_000 // len(piece))) * 1_000
    message, peak = peak_bytes(lambda: refusal(ratings, content))
    assert "line" in message
    assert peak < 40_000_000


def test_memory_does_not_grow_with_the_file(save):
    def peak(count):
        path = save("".join(f"u{number},i{number},4,{10**9 + number}\n" for number in range(count)))
        read, peak = peak_bytes(lambda: sum(len(rows.values) for rows in RatingsFile(path)))
        assert read == count
        return peak

    assert peak(60_000) < 1.5 * peak(6_000)
