"""One table, saved in the ways that people save it."""

import gzip

import pytest

HEADER = "user_id,item_id,rating,timestamp\n"
BODY = "ann,0104257,4.5,1700000000\nZoë,dune,3,1700000060\n007,7,0.5,1700000120\n"
CLEAN = HEADER + BODY
ROWS = [("ann", "0104257", 4.5, 1700000000), ("Zoë", "dune", 3, 1700000060), ("007", "7", 0.5, 1700000120)]


def each_row(text, change):
    return "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


WAYS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "double colons": lambda text: text.replace(",", "::"),
    "spaces": lambda text: text.replace(",", " "),
    "aligned": lambda text: "  " + text.replace(",", " \t  ").replace("\n", " \n "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: text.replace("4.5", '"4,5"').replace("0.5", '"0,5"'),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "byte-order mark": lambda text: "\ufeff" + text,
    "gzip": lambda text: gzip.compress(text.encode()),
    "excel's hint": lambda text: "sep=|\n" + text.replace(",", "|"),
    "title": lambda text: "User and item rating report,,,\n,,,\n" + text,
    "bare title": lambda text: "User item rating export of March\n\n" + text,
    "comments": lambda text: "# Exported: 2024-01-01\n# By: us, you, them, all\n" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n  \n"),
    "padded": lambda text: text.replace(",", " , "),
    "quoted": lambda text: each_row(text, lambda cells: [f'"{cell}"' for cell in cells]),
    "quoted and padded": lambda text: each_row(text, lambda cells: [f' "{cell}" ' for cell in cells]),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "extra column": lambda text: each_row(text, lambda cells: [*cells, '"a, b; c\nd"']),
    "exponents": lambda text: text.replace("4.5", "4.5E+00").replace("1700000000", "1.7e9"),
    "milliseconds": lambda text: text.replace("0\n", "0000\n"),
}


@pytest.mark.parametrize("text", [CLEAN, BODY], ids=["header", "no header"])
@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_rows(ratings, way, text):
    assert ratings(WAYS[way](text)) == ROWS


@pytest.mark.parametrize(
    "text",
    [
        "userId,movieId,rating,timestamp\n" + BODY,
        "User-ID,ISBN,Book-Rating,Date\n" + BODY,
        "USER ID ,Product ID,Rating (0-5),Rated at\n" + BODY,
        "reviewerID,asin,overall,unixReviewTime\n" + BODY,
        "Who,,What,\n" + CLEAN,
        "User,Item,,\n" + CLEAN,
        CLEAN.replace(",", "|"),
        HEADER + BODY.replace("\n", ",\n"),
        HEADER.replace("\n", ",\n") + BODY,
        each_row(CLEAN, reversed),
        each_row(CLEAN, lambda cells: ["score" if cells[0] == "user_id" else "1", *cells]),
    ],
)
def test_columns_are_found_by_name(ratings, text):
    assert ratings(text) == ROWS


def test_files_joined_end_to_end(ratings):
    assert ratings(("\ufeff" + CLEAN) * 2) == ROWS * 2


def test_ids_that_are_also_column_names_do_not_make_a_header(ratings):
    assert ratings("reader,book,4\nann,book,5\n") == [("reader", "book", 4, 0), ("ann", "book", 5, 0)]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("wer,was,wie,wann\n" + BODY, "user=wer,item=was,rating=wie,time=wann"),
        ("wer,was,wie,wann\n" + BODY, "wer,was,wie,wann"),
        ("wer,was,wie,wann\n" + BODY, "user,item,rating,time"),
        ("wer,item,rating,time\n" + BODY, "user=WER"),
        ("item,user,rating,time\n" + BODY, "user=1,item=2"),
        (each_row(BODY, reversed), "time,rating,item,user"),
        (each_row(BODY, reversed), "4,3,2,1"),
        (each_row(CLEAN, reversed), "user_id,item_id,rating,timestamp"),
        (each_row(BODY, lambda cells: ["x", *cells]), "-,user,item,rating,time"),
    ],
)
def test_columns_can_be_chosen(ratings, text, columns):
    assert ratings(text, columns=columns) == ROWS


@pytest.mark.parametrize("text", [CLEAN, BODY])
def test_the_time_column_can_be_left_unread(ratings, text):
    assert ratings(text, columns="time=-") == [(*row[:3], 0) for row in ROWS]


def test_a_separator_can_be_named(ratings):
    assert ratings(BODY.replace(",", "~"), separator="~") == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_another_encoding_must_be_named(ratings, refusal, encoding):
    assert "--encoding" in refusal(ratings, CLEAN.encode(encoding))
    assert ratings(CLEAN.encode(encoding), encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "has no rows"),
        ("just some words", {}, "no user column"),
        ("a~b~1\n", {}, "--separator"),
        ("wer,was,wie\n1,2,3\n", {}, "no user column is among 'wer', 'was', 'wie'; name it with --columns"),
        ("user,item\n1,2\n", {}, "no rating column"),
        ("user,item,rating,rating\n1,2,3,4\n", {}, "both 'rating' and 'rating'"),
        ("user,item,rating,date,time\n1,2,3,2024-01-01,10:00\n", {}, "both 'date' and 'time'"),
        (BODY + HEADER, {}, "line 1 looks like data, but the header is on line 4"),
        (CLEAN + "bo,dune,4", {}, "line 5: 'bo,dune,4' should have 4 cells, not 3"),
        (CLEAN + "bo,dune,4,5,1700000000", {}, "line 5: 'bo,dune,4,5,1700000000' should have 4 cells"),
        ("user,item,rating,\na,b,4\na,c,4\na,d,4,5\n", {}, "line 4"),
        ("ann,dune,4,5\nbo,dune,3,0\n", {}, "line 1: '4,5' may be one rating"),
        ("bo;dune;4;1700000000\n" + BODY, {}, "line 1"),
        ('"bo,dune,4,1700000000\n' + BODY, {}, "line 1: a quoted cell does not end"),
        (CLEAN + 'bo,"dune,4,1\ncy,"emma",4,1\n', {}, "line 5: a quoted cell does not end"),
        (CLEAN + "Total,,8,\n", {}, "line 5: the user id 'Total' looks like a row of totals"),
        (CLEAN.encode() + b"b\xf8,dune,4,1\n", {}, "line 5 is not utf-8 text"),
        (CLEAN, {"encoding": "klingon"}, "--encoding 'klingon'"),
        (CLEAN, {"encoding": "hex"}, "--encoding 'hex'"),
        (CLEAN, {"columns": "colour=1"}, "--columns has 'colour'"),
        (CLEAN, {"columns": "time=wann"}, "no time column"),
        (BODY, {"columns": "time=9"}, "no such column"),
        (BODY, {"columns": "user=0"}, "from 1"),
        (BODY, {"columns": "user=1,item=1"}, "both the user and the item"),
        (b"PK\x03\x04\x14", {}, "save the sheet as CSV"),
    ],
)
def test_what_cannot_be_read_is_named(ratings, refusal, text, options, expected):
    assert expected in refusal(ratings, text, **options)


def test_line_numbers_hold_across_blocks_and_cells_of_several_lines(ratings, refusal):
    text = "user,item,rating,note\n" + 'ann,dune,4,"one\n\nthree"\n' * 10_000
    assert ratings(text) == [("ann", "dune", 4, 0)] * 10_000
    assert "line 30002: the rating 'x'" in refusal(ratings, text + "ann,dune,x,\n")


def test_a_stray_quote_costs_only_its_own_row(ratings):
    text = HEADER + 'bo,"dune,4,1\n' + BODY * 2_000
    assert ratings(text, skip_bad_rows=True) == ROWS * 2_000
