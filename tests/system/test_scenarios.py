"""Scenarios and an experiment, through clients and real workers. The later tests go on from the earlier."""

import json

import msgspec
import pytest
import redis

from stream_app import BlockingClient, InvalidMessage, Recommender, StreamAppError
from stream_app.contract.building import ChangeBuilder
from stream_app.contract.dating import SECOND, now
from stream_app.contract.list_ids import REMEMBERED
from stream_app.contract.messages import InteractionEvent, Reply
from stream_app.experiments.counts import LISTS, Cell
from stream_app.experiments.experiment import Experiment
from stream_app.operations.backup import export, restore
from stream_app.store.connection import Connection
from stream_app.store.experiments import count_lists, read_results
from stream_app.store.layout import Keys
from stream_app.store.opening import open_namespace
from stream_app.store.writing import store_changes
from tests.experiments.checks import SETTINGS, counts_in, run_experiment
from tests.harness import eventually, run_cli
from tests.ranking.test_rules import check_scenarios, stock
from tests.system.conftest import PATIENT
from tests.web.shop import Http


@pytest.fixture(scope="module")
def server(module_settings, module_workers):
    """Only the serve worker is given the experiment."""
    learner = module_workers.start("learn", module_settings, wait=False)
    serving = module_workers.start("serve", module_settings, **SETTINGS, **PATIENT)
    learner.wait_until_ready()
    return serving


@pytest.fixture(scope="module")
def client(server, module_settings):
    with BlockingClient(module_settings) as connected:
        yield stock(connected)


def test_a_serve_workers_scenarios_give_defaults(client):
    check_scenarios(client)
    with pytest.raises(InvalidMessage, match="names 'colour', which no item has"):
        client.recommend(filter={"colour": "red"})


def test_an_experiment_has_the_same_results_everywhere(client, server, module_settings):
    in_process = stock(Recommender(**SETTINGS))
    variants, expected = run_experiment(client)
    assert run_experiment(in_process) == (variants, expected)
    eventually(lambda: counts_in(client.experiment().variants) == expected)
    assert client.experiment() == in_process.experiment()

    results, http = msgspec.to_builtins(client.experiment()), Http(server.url)
    assert http.get("/experiment").json == results
    assert http.get("/experiment?id=other").error == (400, "invalid_request")
    printed = run_cli("experiment", settings=module_settings).stdout
    lists = expected["short"][0]
    assert f"short 30% {lists} click 2 {2 / lists:.4f} too early" in " ".join(printed.split())
    with redis.Redis.from_url(module_settings.redis.get_secret_value()) as store:
        keys = Keys.of(module_settings.namespace)
        assert store.keys(keys.experiment("*")) == [keys.experiment(results["id"]).encode()]


def test_a_serve_worker_that_stops_has_counted_its_last_list(client, server):
    before, http = client.experiment().variants, Http(server.url)
    reply = http.post("/recommend", {"user_id": "last"}).json
    http.publish(
        "interactions", {"user_id": "last", "item_id": "kim", "kind": "cart", "list_id": reply["list_id"]}
    )
    client.recommend()
    http.post("/recommend", {"user_id": "last"})
    server.stop()
    after = client.experiment().variants[reply["variant"]]
    assert (after.lists - before[reply["variant"]].lists, after.conversions["cart"]) == (2, 1)


async def test_restored_counts_add_to_new_ones_once(client, module_settings, settings, tmp_path):
    async with Connection(module_settings) as source:
        exported = await read_results(source)
    assert (await export(module_settings, tmp_path / "all"))["experiments"] == 1
    assert "experiments" not in await export(module_settings, tmp_path / "one", "last")
    plan = Experiment(settings.changed(**SETTINGS)).plan
    async with Connection(settings) as target:
        for _ in range(2):
            await restore(settings, tmp_path / "all")
            assert await read_results(target) == exported
        await count_lists(target, plan, {Cell(next(iter(plan.groups)), 0, LISTS): 7}, "token")
        await restore(settings, tmp_path / "all")
        assert (await read_results(target)).variants["short"].lists == exported.variants["short"].lists + 7

    line = json.loads((path := tmp_path / "all/experiments.jsonl").read_text())
    path.write_text(json.dumps(line | {"plan": line["plan"] | {"groups": {}}}))
    with pytest.raises(StreamAppError, match=r"experiments\.jsonl, line 1"):
        await restore(settings, tmp_path / "all")


async def test_other_shares_are_another_experiment_and_a_retry_counts_once(settings):
    plans = [
        Experiment(settings.changed(experiment={"variants": {"a": {"share": share}}})).plan
        for share in (0.1, 0.2)
    ]
    async with Connection(settings) as store:
        newer, older = store.keys.credited
        await store.call("SADD", newer, *range(REMEMBERED - 1))
        for count, plan in enumerate(plans, 1):
            for _ in range(2):
                await count_lists(store, plan, {Cell(next(iter(plan.groups)), 0, LISTS): count}, plan.id)
        latest, first = await read_results(store), await read_results(store, plans[0].id)
        assert (latest.variants["a"].lists, latest.others, first.variants["a"].lists) == (2, [first.id], 1)
        assert [await store.call("SCARD", key) for key in (newer, older)] == [1, REMEMBERED]


async def test_an_emptied_redis_does_not_credit_the_events_that_it_reads_again(settings):
    experiment = Experiment(settings.changed(**SETTINGS))
    reply, built = experiment.label(Reply("", "ann", "blend", True, []), None), ChangeBuilder(settings.scale)
    async with Connection(settings) as store:
        await open_namespace(store, settings.scale)
        await count_lists(store, experiment.plan, experiment.lists, "token")
        for kind, sent in (("click", now() - 60 * SECOND), ("cart", now() + 60 * SECOND)):
            built.add(InteractionEvent("ann", "dune", kind, list_id=reply.list_id), sent)
        await store_changes(store, built.changes, settings.scale, credits=built.credits)
        assert (await read_results(store)).variants[reply.variant].conversions == {"cart": 1}
