import pytest

from stream_app.errors import StreamAppError
from stream_app.evaluation.plot import check_plot, plot
from stream_app.evaluation.protocols import PROTOCOLS, evaluate
from stream_app.evaluation.report import Report, Table
from tests.evaluation.generated import two_tastes


def test_tables_show_each_measure_that_any_algorithm_has():
    figures = {
        "blend": {"lists": 1200, "hit_rate": 0.25, "new_users": {"hit_rate": 0.5}},
        "urpa": {"lists": 1200, "hit_rate": 0.125, "mae": 0.75, "new_users": {}},
    }
    assert Report(figures, "holdout", 5, "1..5", []).tables() == [
        Table(
            "holdout, top 5: all users",
            ["algorithm", "hit rate", "MAE", "lists"],
            [["blend", "0.2500", "-", "1,200"], ["urpa", "0.1250", "0.7500", "1,200"]],
        ),
        Table(
            "holdout, top 5: new users (under 5 events)",
            ["algorithm", "hit rate"],
            [["blend", "0.5000"], ["urpa", "-"]],
        ),
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_plot_holds_the_figures(protocol, tmp_path):
    report = evaluate(two_tastes(users=80), protocol, algorithms=["blend", "urpa"])
    plot(report, tmp_path / "plot.svg")
    figures = report.algorithms["urpa"]
    figure = figures["revised"]["mae"] if protocol == "feedback" else figures["ndcg"]
    assert f"<!-- {figure:.3f} -->" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(("name", "cause"), [("plot.txt", "must end in"), ("none/plot.png", "no folder")])
def test_a_plot_that_cannot_be_written_is_refused_beforehand(name, cause, tmp_path):
    with pytest.raises(StreamAppError, match=cause):
        check_plot(tmp_path / name)
