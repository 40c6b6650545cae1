import csv
import json

import pyarrow.parquet as pq
import pytest

from stream_app.contract.messages import Reason, Recommendation, Reply
from stream_app.errors import StreamAppError
from stream_app.files.lists import ListsFile
from stream_app.files.replacing import replacing

BECAUSE = [Reason("interacted", "mug", title="Mug", interaction="cart"), Reason("new")]
CUP = Recommendation("007", -1.5, "blend", "=1+1", because=BECAUSE, attributes={"price": 2, "size": 1})
POT = Recommendation("-7", 2, "explore", "é\x1b", attributes={"price": 2.5, "size": "L", "in": ["DE"]})
BATCHES = [[Reply(1, "@ann", "blend", True, [CUP], "a")], [Reply(2, "bo", "blend", True, [], "b")]]
BATCHES.append([Reply(3, "cy", "blend", False, [POT], "c")])


def written(path, batches=BATCHES):
    with ListsFile(path, first_rank=11) as file:
        for replies in batches:
            file.add(replies)
        file.save()
    return path


def test_json_lines_hold_each_reply(tmp_path):
    text = written(tmp_path / "lists.jsonl").read_text()
    replies = list(map(json.loads, text.splitlines()))
    assert [(reply["user_id"], len(reply["items"])) for reply in replies] == [
        ("@ann", 1),
        ("bo", 0),
        ("cy", 1),
    ]
    assert "\x1b" not in text


def test_csv_holds_no_formula(tmp_path):
    cup, pot = csv.DictReader(written(tmp_path / "lists.CSV").read_text("utf-8").splitlines())
    assert [cup[name] for name in ("user_id", "rank", "title", "score")] == ["'@ann", "11", "'=1+1", "-1.5"]
    assert cup["because"] == "interacted (cart) Mug; new"
    assert (pot["item_id"], pot["attributes.in"], cup["attributes.in"]) == ("-7", '["DE"]', "")


def test_parquet_has_one_type_for_each_attribute(tmp_path):
    columns = pq.read_table(written(tmp_path / "lists.parquet")).to_pydict()
    assert columns["title"] == ["=1+1", "é\x1b"]
    attributes = [columns[f"attributes.{name}"] for name in ("price", "size", "in")]
    assert attributes == [[2.0, 2.5], ["1", "L"], [None, ["DE"]]]
    assert pq.read_table(written(tmp_path / "lists.parquet", [])).num_rows == 0


@pytest.mark.parametrize(("name", "cause"), [("lists.xlsx", "must end in"), ("no/lists.csv", "cannot write")])
def test_a_bad_path_is_refused_at_the_start(tmp_path, name, cause):
    with pytest.raises(StreamAppError, match=cause):
        ListsFile(tmp_path / name)


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    (path := tmp_path / "lists.csv").write_text("good")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["good"]
    assert written(path).stat().st_mode & 0o777 == 0o600
