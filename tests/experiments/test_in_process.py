"""Variants' settings, who gets which, and a `Recommender`'s results."""

from collections import Counter

import msgspec
import pytest

from stream_app import Recommender, Settings, StreamAppError
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.results import Results
from stream_app.ranking.variants import Variant
from tests.experiments.checks import SETTINGS, counts_in, run_experiment
from tests.ranking.test_rules import SCENARIOS, stock


def experiment_of(variants, name=""):
    return Experiment(
        Settings().changed(scenarios=SCENARIOS, experiment={"name": name, "variants": variants})
    )


def test_lists_and_conversions_are_counted_by_variant_and_scenario():
    shop = stock(Recommender(**SETTINGS))
    _, expected = run_experiment(shop)
    results = shop.experiment()
    assert counts_in(results.variants) == expected
    assert counts_in(results.scenarios["cheap"])["short"] == (1, {"click": 1, "purchase": 2})
    assert results.variants["short"].lift["click"].verdict == "too early"


def test_a_batch_gives_each_user_the_list_of_their_own_variant():
    shop, users = stock(Recommender(**SETTINGS)), [*range(20), None]
    shop.rate("reader 9", "undescribed", 1)
    assert shop.recommend_many(users) == [shop.recommend(user) for user in users]


def test_without_an_experiment_a_reply_has_no_variant():
    shop = stock(Recommender())
    assert list(msgspec.to_builtins(shop.recommend("ann")))[-2:] == ["items", "list_id"]
    assert shop.experiment() == Results()


def test_users_are_shared_out_by_the_shares_and_afresh_under_another_name():
    variants = {"a": {"share": 0.1}, "b": {"share": 0.3}}
    first, second = experiment_of(variants), experiment_of(variants, "again")
    pairs = Counter((first.place_of(str(user))[0], second.place_of(str(user))[0]) for user in range(20_000))
    shares = first.plan.shares
    assert shares == {"control": 0.6, "a": 0.1, "b": 0.3}
    for (one, other), count in pairs.items():
        assert count / 20_000 == pytest.approx(shares[one] * shares[other], abs=0.01)


def test_the_id_changes_with_the_variants_but_not_with_how_they_are_written():
    a, b = {"share": 0.1, "novelty": 1}, {"share": 0.2}
    same = [{"a": a, "b": b}, {"b": b, "a": {"novelty": 1.0, "share": 0.1}}]
    others = [{"a": a}, {"a": a, "b": {"share": 0.3}}, {"a": a | {"novelty": 0.5}, "b": b}]
    assert len({experiment_of(each).plan.id for each in same}) == 1
    assert len({experiment_of(each).plan.id for each in same + others}) == 4


@pytest.mark.parametrize(
    ("table", "learns"),
    [
        ({"blend": {"recent": 5}}, True),
        ({"learning": {"enabled": False}}, False),
        ({"blend": {"away": {"today": 1}}}, False),
        ({"blend": {"active": {"today": 1}}, "learning": {"enabled": True}}, True),
    ],
)
def test_a_variant_with_weights_of_its_own_does_not_use_learned_ones(table, learns):
    control = Settings().changed(blend={"away": {"title": 9}})
    own = Variant.read({"share": 0.5} | table).settings_over(control)
    assert (own.learning.enabled, own.blend.away.title) == (learns, 9)


@pytest.mark.parametrize(
    ("variants", "cause"),
    [
        ({"a": {}}, "variants.a: share: a variant needs one"),
        ({"a": {"share": -0.1}}, "variants.a: share: .* greater than or equal to 0"),
        ({"a": {"share": 0.6}, "b": {"share": 0.5}}, "add up to 1.1"),
        ({"control": {"share": 0.5}}, "control is the name of the users who get no variant"),
        ({"\x1b": {"share": 0.5}}, "a variant's name has"),
        ({str(number): {"share": 0} for number in range(21)}, "at most 20"),
        *(
            ({"a": {"share": 0.5} | table}, f"experiment.variants.a: .*{cause}")
            for table, cause in [
                ({"novlety": 1}, "novlety is neither"),
                ({"namespace": "other"}, "namespace is neither"),
                ({"blend": {"recnt": 1}}, "blend.recnt"),
                ({"blend": {"active": {"luck": 1}}}, "blend.active.luck: no signal"),
                ({"novelty": 2}, "novelty"),
                ({"algorithm": "best"}, "algorithm 'best' is not one of"),
                ({"user_id": "ann"}, "user_id is each request's own"),
                ({"max_history": 5}, "max_history cannot differ"),
                ({"urpa": {"damping": 1, "shrinkage": 5}}, "urpa.shrinkage cannot differ"),
                ({"learning": {"share": 0.5}}, "learning.share cannot differ"),
                ({"scenarios": {"dear": {}}}, r"no table \[scenarios.dear\]"),
                ({"scenarios": {"cheap": {"m": 1}}}, "unknown field `m`"),
                ({"scenarios": {"cheap": 1}}, "a table for each scenario"),
            ]
        ),
    ],
)
def test_a_bad_variant_is_refused_with_its_cause(variants, cause):
    with pytest.raises(StreamAppError, match=cause):
        experiment_of(variants)
