import pytest

from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.evaluation.dataset import load
from stream_app.evaluation.protocols import evaluate
from stream_app.evaluation.timeline import Timeline
from stream_app.files import ReadOptions


@pytest.fixture
def write(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def test_the_scale_is_the_range_of_both_files_and_the_report_says_so(write):
    ratings = write("ratings.csv", "user,item,rating", "ann,dune,2", "bo,emma,7")
    test = write("test.csv", "user,item,rating", "ann,emma,9")
    report = evaluate(load(ratings, test=test), "holdout", algorithms=["popular"])
    assert (report.scale, report.notes[0]) == ("2..9", "No --scale given: using the file's own range, 2..9.")
    assert not load(ratings, scale=Scale(0, 10)).notes


def test_equal_ratings_need_a_scale(write):
    ratings = write("ratings.csv", "user,item,rating", "ann,dune,1", "bo,dune,1")
    with pytest.raises(StreamAppError, match=r"every rating is 1.*--scale"):
        load(ratings)
    assert len(load(ratings, scale=Scale(0, 1)).ratings) == 2


def test_a_file_without_times_cannot_be_replayed(write):
    with pytest.raises(StreamAppError, match="needs ratings with different times"):
        evaluate(load(write("ratings.csv", "user,item,rating", "ann,dune,1", "bo,dune,5")))


def test_a_catalogue_of_other_ids_is_refused(write):
    ratings = write("ratings.csv", "user,item,rating", "ann,7,1", "bo,7,5")
    with pytest.raises(StreamAppError, match="different ids"):
        load(ratings, items=write("items.csv", "item_id,title", "007,Dune"))


def test_the_catalogue_has_its_own_layout_and_nothing_in_it_is_out_of_stock(write):
    data = load(
        write("ratings.csv", "what;who;stars", "dune;ann;5", "dune;bo;1"),
        items=write("items.csv", "item_id,title,available", "dune,Dune,false", "emma,,false"),
        test=write("test.csv", "what;who;stars", "dune;cy;5"),
        options=ReadOptions(columns="user=who,item=what,rating=stars", separator=";"),
    )
    assert evaluate(data, "holdout", algorithms=["popular"]).algorithms["popular"]["hit_rate"] == 1


def test_a_re_rating_is_replayed_and_of_two_at_one_time_the_later_row(write):
    rows = ["ann,dune,4,1600000002", "ann,dune,1,1600000001", "ann,dune,5,1600000002"]
    timeline = Timeline(load(write("ratings.csv", "user,item,rating,timestamp", *rows)))
    assert timeline.ratings.values.tolist() == [1, 5]


def test_a_rating_at_the_threshold_is_liked(write):
    # In floating point, (0.31 - 0.1) / (0.4 - 0.1) falls just short of 0.7.
    rows = ["ann,dune,0.1,1600000001", "bo,dune,0.31,1600000002", "cy,dune,0.4,1600000003"]
    timeline = Timeline(load(write("ratings.csv", "user,item,rating,timestamp", *rows)))
    assert timeline.liked.tolist() == [False, True, True]
