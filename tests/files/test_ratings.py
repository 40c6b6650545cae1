import pytest

from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.files import ReadOptions
from stream_app.files.ratings import RatingsFile, read_ratings
from stream_app.files.table import Tally


@pytest.mark.parametrize(
    ("name", "count", "scale", "third"),
    [
        ("movielens-small/ratings.csv", 100_836, "0.5..5", ("1", "6", 4, 964982224)),
        ("movietweetings/ratings.dat", 100_000, "0..10", ("2", "0104257", 8, 1364690142)),
        ("amazon-beauty/ratings.csv", 198_502, "1..5", ("u3", "7806397051", 1, 1376611200)),
    ],
)
def test_public_sets_read_as_they_are(shared_data, name, count, scale, third):
    read = read_ratings(shared_data / name, scale=Scale.parse(scale))
    assert len(read.user_ids) == len(read.item_ids) == len(read.values) == len(read.times) == count
    assert (read.user_ids[2], read.item_ids[2], read.values[2], read.times[2] / 1e6) == third
    assert read.dated


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("4", None, 4),
        ("+4.", None, 4),
        ("４,５", None, 4.5),
        ("−2,25", None, -2.25),
        ("0,125", None, 0.125),
        ("3.125", None, 3.125),
        ("3.125", ",", 3125),
        ("3,125", ",", 3.125),
        ("3,125", ".", 3125),
        ("1.250,5", None, 1250.5),
        ("1 250", None, 1250),
    ],
)
def test_numbers(ratings, cell, decimal, value):
    assert ratings(f"a;b;{cell}", decimal=decimal) == [("a", "b", value, 0)]


@pytest.mark.parametrize(
    "cell", ["NaN", "inf", "1e999", "n/a", "#DIV/0!", "4/5", "1_0", "4 5", "4²", "4½", "1,2,3"]
)
def test_what_is_not_a_number(ratings, refusal, cell):
    assert f"line 2: the rating '{cell}' is not a number" in refusal(ratings, f"a;b;1\na;c;{cell}")


def test_an_ambiguous_number_stops_the_file_even_when_skipping(ratings, refusal):
    message = refusal(ratings, "a;b;1\na;c;3,125", skip_bad_rows=True)
    assert "line 2: '3,125'" in message
    assert "--decimal" in message


def test_an_empty_rating_is_neither_zero_nor_a_removal(ratings, refusal):
    assert "line 2: the rating is missing" in refusal(ratings, "a,b,4\na,b,\n")


def test_ids_are_text(ratings):
    ids = ["7", "007", "7.0", "1e5", "NA", "null", "a b", "a:b*{c}", "#1", "é" * 128, "\x01", "C++"]
    assert [row[0] for row in ratings("".join(f"{each},x,1\n" for each in ids))] == ids


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["1", ""], "line 3: the item id is missing"),
        (["1", "é" * 129], "line 3: the item id has 258 bytes"),
        (["0441013597", "9.78044E+12"], "line 3: the item id '9.78044E+12' looks like a long number"),
        (["1.0", "25.0"], "line 2: the item id '1.0' looks like a formatted number"),
        (["999"] * 9_999 + ["1,000"], "line 10001: the item id '1,000' looks like a formatted number"),
    ],
)
def test_bad_ids(ratings, refusal, ids, expected):
    assert expected in refusal(ratings, "user;item;rating\n" + "".join(f"a;{each};1\n" for each in ids))


def test_the_ids_of_a_chosen_column_are_not_doubted(ratings):
    assert ratings("Total,1.0,5\n", columns="user=1,item=2") == [("Total", "1.0", 5, 0)]


def test_skipped_rows_are_counted(save):
    text = "a,b,5,1700000000\na,c,x,1\na,d,0,1\n,e,1,1\na,f\na,g,4,\n"
    file = RatingsFile(save(text), ReadOptions(skip_bad_rows=True, skip_rating=0), Scale(1, 5))
    for _ in range(2):
        assert [item for rows in file for item in rows.item_ids] == ["b", "g"]
        problem = "line 2: the rating 'x' is not a number"
        assert file.tally == Tally(2, bad_rows=3, unrated_rows=1, undated_rows=1, first_problem=problem)


def test_skipping_every_row_is_an_error(ratings, refusal):
    assert "no row can be used; line 1" in refusal(ratings, "1,2,x\n", skip_bad_rows=True)
    assert "--skip-rating leaves no rows" in refusal(ratings, "1,2,0\n", skip_rating=0)


@pytest.mark.parametrize("skip_bad_rows", [False, True])
def test_a_file_on_another_scale_is_refused(ratings, refusal, skip_bad_rows):
    text = "a,b,1\na,c,7\n" + "a,d,5\n" * 20_000 + "a,e,10\n"
    message = refusal(ratings, text, scale=Scale(0, 5), skip_bad_rows=skip_bad_rows)
    assert "line 2: the rating 7 is outside the scale 0..5; the file's ratings run from 1 to 10" in message
    message = refusal(ratings, "a,b,1\na,c,5\n", scale=Scale(0, 10), skip_bad_rows=skip_bad_rows)
    assert "no rating is in the upper half of the scale 0..10" in message


def test_a_whole_file_keeps_repeats_and_applies_removals(save):
    rows = [("b", 1, 5), ("b", 2, 5), ("c", 3, 5), ("c", "null", 5), ("d", 4, 6), ("d", "null", 5)]
    text = "".join(
        f'{{"user":"a","item":"{item}","rating":{value},"time":{time}}}\n' for item, value, time in rows
    )
    read = read_ratings(save(text))
    assert (read.item_ids, list(read.values)) == (["b", "b", "d"], [1, 2, 4])
    assert list(read.times) == [5_000_000, 5_000_000, 6_000_000]


def test_a_file_without_times_is_undated(save):
    assert not read_ratings(save("a,b,1\n")).dated


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(StreamAppError, match="gone: No such file"):
        read_ratings(tmp_path / "gone")
    with pytest.raises(StreamAppError, match="folder"):
        read_ratings(tmp_path)
