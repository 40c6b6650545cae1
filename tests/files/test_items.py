import pytest
from msgspec import UNSET
from msgspec.structs import replace

from stream_app.contract.messages import ItemEvent
from stream_app.files.items import read_items

DUNE = ItemEvent("007", 'Dune, "part" one; é', ["Fiction > SF", "Classics, old"], timestamp=0)


@pytest.mark.parametrize(
    ("name", "count", "item_id", "title", "categories"),
    [
        ("movielens-small/movies.csv", 9_742, "11", "American President, The (1995)", "Comedy|Drama|Romance"),
        ("movielens-small/movies.csv", 9_742, "114335", "La cravate (1957)", ""),
        ("movietweetings/movies.dat", 10_506, "0004936", "The Bank (1915)", "Comedy|Short"),
        (
            "amazon-beauty/items.csv",
            12_101,
            "9759091062",
            "Xtreme Brite Brightening Gel 1oz.",
            "Beauty > Hair Care > Styling Products > Creams, Gels & Lotions|Brand > Xtreme Brite",
        ),
    ],
)
def test_public_sets_read_as_they_are(shared_data, name, count, item_id, title, categories):
    events = {event.item_id: event for event in read_items(shared_data / name)}
    assert len(events) == count
    assert (events[item_id].title, "|".join(events[item_id].categories)) == (title, categories)


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\n007,"Dune, ""part"" one; é","Fiction > SF|Classics, old"',
        '007, "Dune, ""part"" one; é" , " Fiction > SF | Classics, old |"',
        '007::Dune, "part" one; e\u0301::Fiction > SF|Classics, old',
        '007\tDune, "part" one; é\tFiction > SF|Classics, old',
        'Genre\tDate\tName\tID\nFiction > SF|Classics, old\t1965-08-01\tDune, "part" one; é\t007',
        "id\ttitle\tgenres\n007\tDune, \"part\" one; é\t['Fiction > SF', 'Classics, old']",
        'id\ttitle\tgenres\n007\tDune, "part" one; é\t["Fiction > SF", "Classics, old"]',
        '{"item_id": "007", "title": "Dune, \\"part\\" one; é", "categories": "Fiction > SF|Classics, old"}',
    ],
)
def test_every_way_of_saving_gives_the_same_item(items, text):
    assert [replace(event, attributes=UNSET) for event in items(text)] == [DUNE]


@pytest.mark.parametrize("separator", ["\t", "::"])
def test_a_title_may_start_with_a_quote_where_cells_are_not_quoted(items, separator):
    assert items(separator.join(["1", '"Weird" Tales', "SF"]))[0].title == '"Weird" Tales'


def test_the_separator_is_not_taken_from_inside_a_title(items):
    assert [event.title for event in items("1,Dune; one,SF\n2,Dune; two,SF\n")] == ["Dune; one", "Dune; two"]


def test_a_python_list_keeps_its_quotes(items):
    cell = repr(["Children's", 'The "best"', "'Both\"", ["A", "B"]])
    assert items(f"1\tDune\t{cell}")[0].categories == ["Children's", 'The "best"', "'Both\"", ["A", "B"]]


def test_an_empty_cell_leaves_its_field_alone(items):
    text = "id,title,genres,available\n1,Dune,,\n2,,(no genres listed),\n3,,,NO\n4,,,True\n"
    assert items(text) == [
        ItemEvent("1", title="Dune", timestamp=0),
        ItemEvent("2", categories=[], timestamp=0),
        ItemEvent("3", available=False, timestamp=0),
        ItemEvent("4", available=True, timestamp=0),
    ]


def test_json_null_clears_a_field_and_a_late_key_is_read(items):
    text = '{"id": 1, "title": null}\n' * 300 + '{"id": 2, "available": false, "timestamp": 1700000000}'
    first, *_, last = items(text)
    assert first == ItemEvent("1", title=None, timestamp=0)
    assert last == ItemEvent("2", available=False, timestamp=1700000000)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("2,,,", "has no title, categories or availability"),
        ("2,Emma,A > > B,", "empty level"),
        ("2,Emma," + ">".join("a" * 17) + ",", "16 levels"),
        ("2,Emma," + "|".join(map(str, range(201))) + ",", "the limit is 200"),
        ("2,Emma,\"[{'id': 1}]\",", "neither text nor a list of paths"),
        ("2,Emma,['A,", "cannot be read as a list"),
        ("2,Emma,,perhaps", "available is 'perhaps'"),
        ("2," + "é" * 600_000 + ",,", "the limit is 1 MB"),
        ("2,Emma, the novel,Romance,", "should have 4 cells, not 5"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_rows(items, refusal, row, expected):
    text = f"id,title,genres,available\n1,Dune,SF,\n{row}\n"
    message = refusal(items, text)
    assert "line 3: " in message
    assert expected in message
    assert [event.item_id for event in items(text, skip_bad_rows=True)] == ["1"]


@pytest.mark.parametrize("header", ["nummer,titel,art", "id,titel,art", "code,title,art"])
def test_an_unknown_header_is_not_taken_for_an_item(items, refusal, header):
    text = f"{header}\n1,Dune,SF\n2,Emma,Romance\n"
    assert "--columns" in refusal(items, text)
    assert [event.title for event in items(text, columns=header)] == ["Dune", "Emma"]


def test_titles_are_not_split_at_spaces(items, refusal):
    assert "--separator" in refusal(items, "1 Toy Story\n2 Jurassic Park\n")


def test_a_category_that_is_also_a_column_name_does_not_make_a_header(items):
    assert items("B01,Dune,Book\n") == [ItemEvent("B01", "Dune", ["Book"], timestamp=0)]


def test_ratings_are_not_taken_for_a_catalogue(items, refusal):
    assert "looks like ratings" in refusal(items, "u1,780,2.0,1386460800\nu2,780,5,1386460800\n")
    assert items("1,Dune,42\n", columns="item,title,categories")[0].categories == ["42"]


@pytest.mark.parametrize("header", ["", "id,title,genres\n"])
@pytest.mark.parametrize("title", ["The Book Name x", "x;book;name;x"])
def test_words_in_a_title_do_not_make_a_header(items, header, title):
    text = f"{header}1,{title},SF\n2,One Two Three Four,SF\n"
    assert [event.title for event in items(text)] == [title, "One Two Three Four"]
