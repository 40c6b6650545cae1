import numpy as np
import pytest
from scipy.special import softmax

from stream_app import Recommender
from stream_app.evaluation.protocols import evaluate
from stream_app.evaluation.softmax import fit_weights
from stream_app.evaluation.tuning import tune
from stream_app.ranking.overrides import with_overrides
from stream_app.ranking.settings import RankingSettings, Weights
from stream_app.settings import Settings
from tests.evaluation.generated import at_random, shelves_then

POPULAR_ALONE = dict.fromkeys(Weights.model_fields, 0.0) | {"popular": 1.0}
IMPERSONAL = with_overrides(RankingSettings(), {"blend": {"active": POPULAR_ALONE, "away": POPULAR_ALONE}})


def loaded(tuning, tmp_path):
    (tmp_path / "tuned.toml").write_text(tuning.toml())
    return Settings.load(tmp_path / "tuned.toml")


def hit_rate(data, settings):
    fixed = with_overrides(settings, {"learning": {"enabled": False}})
    return evaluate(data, settings=fixed, algorithms=["blend"]).algorithms["blend"]["hit_rate"]


def test_the_fit_finds_the_weights_that_made_the_choices():
    random = np.random.default_rng(0)
    lists = [random.normal(size=(random.integers(5, 30), 4)) * [1, 1, 1, 0] for _ in range(3000)]
    chosen = [random.choice(len(terms), p=softmax(terms @ [1.5, 0.5, -0.1, 0])) for terms in lists]
    # No weight goes below 0, and that of a signal which never varies stays where it was.
    assert fit_weights(lists, chosen, np.full(4, 0.7)) == pytest.approx([1.5, 0.5, 0, 0.7], abs=0.07)


def test_a_fit_that_wins_on_later_ratings_is_recommended_and_its_settings_give_its_figure(tmp_path):
    data = shelves_then(loyal_until=1, users=800)
    tuning = tune(data, settings=IMPERSONAL)
    assert tuning.recommended
    assert hit_rate(data, IMPERSONAL) == tuning.present_hit_rate
    assert hit_rate(data, loaded(tuning, tmp_path)) == tuning.fitted_hit_rate > 2 * tuning.present_hit_rate


@pytest.mark.soak
def test_a_fit_that_loses_on_later_ratings_is_not_recommended(tmp_path):
    tuning = tune(shelves_then(loyal_until=0.8), settings=IMPERSONAL)
    assert tuning.fitted_hit_rate < tuning.present_hit_rate
    assert not tuning.recommended
    assert loaded(tuning, tmp_path).blend == IMPERSONAL.blend


def test_the_fit_does_not_see_the_ratings_that_check_it():
    fits = [tune(shelves_then(loyal_until, users=300)).fitted for loyal_until in (0.8, 1)]
    assert fits[0] == fits[1]


@pytest.mark.soak
def test_a_lead_by_luck_is_not_recommended():
    tunings = [tune(at_random(users=200, rows_a_moment=50), seed=seed) for seed in range(5, 10)]
    assert any(tuning.fitted_hit_rate > tuning.present_hit_rate for tuning in tunings)
    assert not any(tuning.recommended for tuning in tunings)


@pytest.mark.soak
def test_saved_weights_give_a_new_system_a_warm_start(tmp_path):
    data, path = shelves_then(loyal_until=1), tmp_path / "weights.json"
    assert "They beat the fixed ones" in tune(data, settings=IMPERSONAL, save_weights=path).notes[-1]
    recommender = Recommender(IMPERSONAL, scale=data.scale, learning={"start_from": path})
    assert recommender.weights.live_hit_rate is None
    # Straight into the model, so that the file's weights are all that has been learned.
    for changes in (data.catalogue(), data.ratings.changes()):
        recommender.model.apply(changes)
    recommender.rate("newcomer", "0", 5)
    assert {int(item.item_id) % 15 for item in recommender.recommend("newcomer").items} == {0}
