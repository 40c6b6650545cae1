import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_app.contract.kinds import strengths_of
from stream_app.files import ReadOptions
from stream_app.files.interactions import InteractionsFile, is_log, is_unrated, read_interactions

KNOWN = strengths_of({"Order Completed": 1})
TIME = 1706711400


@pytest.fixture
def log(save):
    """The rows of a log with this content, as (user, item, kind, seconds)."""

    def read(content, kind=None, **options):
        file = InteractionsFile(save(content), ReadOptions(**options), kind, KNOWN)
        return [row for rows in file for row in zip(*rows, strict=True)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        f"user_id,item_id,kind,timestamp\nann,dune,cart,{TIME}\n",
        f"timestamp,visitorid,event,itemid,transactionid\n{TIME}000,ann,cart,dune,\n",
        f"timestamp,eventType,contentId,personId,sessionId\n{TIME},CART,dune,ann,77\n",
        "Customer ID;SKU;Action;Type;Order date\nann;dune; Cart ;book;31.01.2024 14:30\n",
        f"session\titem\tbehavior\tts\nann\tdune\tcart\t{TIME}\n",
        f"ann,dune,cart,{TIME}\n",
        "ann,dune,2024-01-31T14:30:00Z,cart\n",
        f"ann,dune,2520377,cart,DE,{TIME}\n",
        json.dumps({"user_id": "ann", "item_id": "dune", "kind": " cart", "timestamp": TIME, "list_id": "x"}),
    ],
)
def test_a_log_is_read_in_any_usual_layout(log, content):
    assert log(content) == [("ann", "dune", "cart", TIME)]


@pytest.mark.parametrize(
    "content",
    [
        "user_id,item_id\nann,dune\nbo,emma\n",
        "ann,dune\nbo,emma\n",
        "ann dune\nbo emma\n",
        "user,item,rating\nann,dune,3\nbo,emma,5000\n",
        "user,item,count\nann,dune,3\nbo,emma,5000\n",
        "ann,dune,3\nbo,emma,45000\n",
    ],
)
def test_users_and_items_are_enough_and_counts_are_not_read(log, content):
    assert log(content) == [("ann", "dune", "view", 0), ("bo", "emma", "view", 0)]
    assert {row[2] for row in log(content, "Play")} == {"play"}


def test_a_header_of_unknown_names_is_not_taken_for_a_row(log, refusal):
    content = "kunde,artikel\n1,10\n2,10\n"
    assert "--columns user=NAME" in refusal(log, content)
    assert len(log(content, columns="kunde,artikel")) == 2


def test_two_columns_that_could_be_the_time_need_a_choice(log, refusal):
    content = f"ann,dune,{TIME},{TIME + 1}\n"
    assert "--columns time=3" in refusal(log, content)
    assert log(content, columns="time=4") == log(content, columns="user,item,-,time")


def test_the_kind_option_fills_gaps_and_replaces_nothing(log, refusal):
    content = "user,item,kind\nann,dune,view\nbo,dune,\n"
    assert [row[2] for row in log(content, "purchase")] == ["view", "purchase"]
    assert [row[2] for row in log(content, "purchase", columns="kind=-")] == ["purchase"] * 2
    assert "line 3: the kind is missing" in refusal(log, content)


def test_an_unknown_kind_is_a_bad_row_that_names_the_table(log, refusal):
    content = "user,item,kind\nann,dune,order completed\nann,dune,refund\n"
    message = refusal(log, content)
    assert "line 3: kind 'refund'" in message
    assert "[kinds]" in message
    assert log(content, skip_bad_rows=True) == [("ann", "dune", "Order Completed", 0)]
    assert refusal(log, content, kind="refund").startswith("--kind: ")


def test_a_whole_log_is_read_into_memory(tmp_path):
    columns = {
        "user": [1, 2, 3],
        "item": [7, 7, 7],
        "kind": ["Share", "view", None],
        "ts": [TIME, None, TIME],
    }
    pq.write_table(pa.table(columns), tmp_path / "log")
    read = read_interactions(tmp_path / "log", ReadOptions(skip_bad_rows=True))
    assert (read.user_ids, read.item_ids, read.kinds) == (["1", "2"], ["7", "7"], ["share", "view"])
    assert (read.times.tolist(), read.times.dtype, read.skipped) == ([TIME * 10**6, 0], "int64", 1)


@pytest.mark.parametrize(
    ("content", "columns", "log_expected", "unrated_expected"),
    [
        ("user,item,event\nann,dune,view\n", None, True, True),
        (f"ann,dune,view,{TIME}\n", None, True, True),
        (f"ann,dune,{TIME},view\n", None, True, True),
        ("a,b,c\nann,dune,view\n", "user=a,item=b,kind=c", True, True),
        ("dune,ann,view\n", "item,user,kind", True, True),
        ("user,item\nann,dune\n", None, False, True),
        ("user,item,rating,type\nann,dune,4,book\n", None, False, False),
        ("user,item,rating\nann,dune,4\n", "user,item,rating", False, False),
        ("a,b,c\nann,dune,4\n", "a,b,c", False, False),
        (f"ann,dune,4,{TIME}\n", None, False, False),
        ("", None, False, False),
    ],
)
def test_a_log_is_told_from_ratings(save, content, columns, log_expected, unrated_expected):
    path, options = save(content), ReadOptions(columns=columns)
    assert (is_log(path, options), is_unrated(path, options)) == (log_expected, unrated_expected)
