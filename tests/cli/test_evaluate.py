import json

import pytest

from stream_app.local.bookshop import Bookshop
from stream_app.settings import Settings
from tests.harness import run_cli


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    path = tmp_path_factory.mktemp("bookshop") / "ratings.csv"
    rows = (
        f"{each.user_id},{each.item_id},{each.rating},{each.timestamp:.0f}\n"
        for each in Bookshop().past_ratings()[:4000]
    )
    path.write_text("user,item,rating,time\n" + "".join(rows))
    return path


def test_evaluate_prints_only_json_and_says_which_scale_it_took(ratings):
    done = run_cli("evaluate", ratings, "-a", "blend", "-a", "popular", "--json")
    results = json.loads(done.stdout)["algorithms"]
    assert results["blend"]["hit_rate"] > results["popular"]["hit_rate"] > 0
    assert "1..5" in done.stderr


def test_evaluate_prints_a_table_and_draws_a_plot(ratings, tmp_path):
    plot = tmp_path / "quality.png"
    done = run_cli(
        "evaluate", ratings, "--protocol", "holdout", "--scale", "1..5", "-a", "urpa", "--plot", plot
    )
    assert any(line.split()[:1] == ["urpa"] for line in done.stdout.splitlines())
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_tune_prints_a_settings_file(ratings, tmp_path):
    config = tmp_path / "tuned.toml"
    config.write_text(run_cli("tune", ratings).stdout)
    assert "blend" in Settings.load(config).model_fields_set
