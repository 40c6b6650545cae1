"""A catalogue's attributes, groups, lifetimes and deletions."""

import json
from datetime import date, datetime
from decimal import Decimal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec import UNSET

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import now
from stream_app.contract.messages import ItemEvent, check_size
from stream_app.contract.scale import WIDEST_SCALE
from stream_app.files import ReadOptions
from stream_app.files.items import ItemsFile


@pytest.fixture
def read(save):
    """The events, which a worker must accept, and the file."""

    def read(content, **options):
        file = ItemsFile(save(content), ReadOptions(**options))
        events = [event for events in file for event in events]
        for event in events:
            check_size(msgspec.json.encode(event))
            ChangeBuilder(WIDEST_SCALE).add(event, now())
        return events, file

    return read


def column(name, cells):
    return f"id\ttitle\t{name}\n" + "".join(f"{row}\tT\t{cell}\n" for row, cell in enumerate(cells))


def json_lines(*records):
    return "\n".join(json.dumps({"id": row, "title": "T"} | each) for row, each in enumerate(records))


def values(events, name="x"):
    return [(event.attributes or {}).get(name) for event in events]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9.5", "-3", "", "N/A", "1e-05"], [9.5, -3, None, None, 1e-5]),
        (["9,5", "1.234"], [9.5, 1234]),
        (["1,234.50", "1,234"], [1234.5, 1234]),
        (["1.234", "2"], [1.234, 2]),
        (["£9.50", "4 £", "#DIV/0!", "１２．５"], [9.5, 4, None, 12.5]),
        (["TRUE", "false", ""], [True, False, None]),
        (["['DE', 'AT']", "[]"], [["DE", "AT"], []]),
        (["NA", "NO", "NULL"], ["NA", "NO", None]),
    ],
)
def test_a_column_is_read_as_the_sort_that_fits_all_of_it(read, cells, expected):
    assert repr(values(read(column("x", cells))[0])) == repr(expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["12", "007"],
        ["+4930123"],
        ["12E3"],
        ["$1", "€1"],
        ["1" * 16],
        ["true", "1"],
        ["1,234"],
        ["1"] * 5000 + ["ask us"],
    ],
    ids=lambda cells: cells[-1],
)
def test_one_cell_that_is_no_number_keeps_its_column_text(read, cells):
    assert values(read(column("x", cells))[0]) == cells


def test_codes_are_text_by_their_name_and_surprises_are_explained(read):
    assert values(read(column("ZIP", ["10115"]))[0], "ZIP") == ["10115"]
    assert "'ask'" in read(column("x", ["ask", "1"]))[1].other_columns.sorts()["x"]
    assert "--decimal" in read(column("x", ["1,234"]))[1].other_columns.sorts()["x"]
    assert values(read(column("x", ["1,234"]), decimal=".")[0]) == [1234]


def test_json_keeps_its_own_types_unless_a_key_mixes_them(read):
    first = {"a": "12", "b": 1.5, "c": ["DE"], "mixed": 3, "attributes": {"d": True, "e": None}}
    events, _ = read(json_lines(first, {"mixed": "L"}))
    assert events[0].attributes == {"a": "12", "b": 1.5, "c": ["DE"], "mixed": "3", "d": True, "e": None}


def test_parquet_keeps_its_own_types(read, tmp_path):
    columns = {
        "id": [1, 2],
        "price": pa.array([9.99, float("nan")], pa.float32()),
        "cost": [Decimal("1.50"), None],
        "stock": [0, None],
        "sale": [False, None],
        "countries": [["DE"], None],
        "brand": pa.array(["007", None]).dictionary_encode(),
        "day": [date(2024, 1, 31), None],
        "photo": [b"\xff", None],
        "attributes": [{"size": "L"}, None],
        "expires_at": [None, datetime(2999, 1, 1)],
    }
    pq.write_table(pa.table(columns), tmp_path / "items")
    (first, second), file = read((tmp_path / "items").read_bytes())
    numbers = {"price": 9.99, "cost": 1.5, "stock": 0, "sale": False}
    assert first.attributes == numbers | {
        "countries": ["DE"],
        "brand": "007",
        "day": "2024-01-31",
        "size": "L",
    }
    assert second == ItemEvent("2", timestamp=0, expires_at="2999-01-01T00:00:00Z")
    assert list(file.omissions.described()) == ["photo"]


def test_what_cannot_be_an_attribute_is_left_out_and_named(read):
    bad = {"long": "x" * 5001, "many": ["x"] * 1001, "nested": {"a": 1}, "any": 1, "n" * 101: 1}
    events, file = read(json_lines(bad | {"good": 1}, {"long": "short"}, {f"k{n}": n for n in range(201)}))
    assert [event.attributes for event in events[:2]] == [{"good": 1}, {"long": "short"}]
    assert list(file.omissions.described()) == [*bad, "k200"]


def test_attributes_do_not_make_an_item_too_large(read):
    names = "\t".join(f"k{n}" for n in range(110))
    (event,), file = read(column(names, ["\t".join(["é" * 4900] * 110)]))
    assert len(event.attributes) + len(file.omissions.described()) == 110


def test_groups_lifetimes_and_deletions_are_read(read):
    events, file = read(
        "id,title,Group,Published at,expires_at,deleted\n"
        "1,A,shirt,31/01/1965,9999-12-31,false\n2,B,NULL,,1700000000,\n3,C,,,,yes\n"
    )
    assert events == [
        ItemEvent(
            "1",
            "A",
            timestamp=0,
            group="shirt",
            published_at="1965-01-31T00:00:00Z",
            expires_at="9999-12-31T00:00:00Z",
        ),
        ItemEvent("2", "B", timestamp=0, expires_at="2023-11-14T22:13:20Z"),
        ItemEvent("3", timestamp=0, deleted=True),
    ]
    assert file.hidden == {"expired": 1, "deleted": 1}


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(("expires_at", cell) for cell in ("0", "30", "never", "0000-00-00", "1900-01-01", "01/02/2024")),
        ("published_at", "1965"),
        ("deleted", "2024-01-31"),
        ("group", "x" * 300),
    ],
)
def test_a_doubtful_value_hides_nothing_and_is_named(read, name, cell):
    events, file = read(column(name, [cell]))
    assert events == [ItemEvent("0", "T", timestamp=0)]
    assert file.omissions.described()[name].startswith("line 2: ")


@pytest.mark.parametrize("name", ["product_group", "group_id", "expiry", "end_date", "published", "removed"])
def test_a_name_with_other_meanings_is_only_an_attribute(read, name):
    assert read(column(name, ["1"]))[0] == [ItemEvent("0", "T", timestamp=0, attributes={name: 1})]


def test_columns_can_be_turned_off(read):
    assert read(column("group", ["DVD"]), columns="group=-")[0][0].attributes == {"group": "DVD"}
    assert read(column("cost", ["1"]), columns="item,title,-")[0][0].attributes is UNSET


def test_a_file_of_prices_is_a_catalogue_and_one_of_ratings_is_not(items, refusal):
    assert items("sku,price\na,2\n") == [ItemEvent("a", timestamp=0, attributes={"price": 2})]
    assert "no title column" in refusal(items, "user_id,item_id,rating\nann,a,2\n")


def test_a_title_that_is_also_a_column_name_does_not_make_a_header(items):
    assert [event.title for event in items("B01,Deleted,Thriller\nB02,Group,Memoir\n")] == [
        "Deleted",
        "Group",
    ]
