"""The manual's plug-ins, in a real worker."""

import asyncio

import pytest

from stream_app import BlockingClient, Client, InvalidMessage, RequestFailed
from tests.ranking.test_plugins import ALGORITHM, SIGNAL_AND_LAST_STEP
from tests.system.conftest import PATIENT
from tests.web.shop import Http

FAILS_FOR_ONE = """
from stream_app import plugins

@plugins.signal()
def fragile(batch, pairs):
    if any(query.user_id == "unlucky" for query in batch.queries):
        raise KeyError("unlucky")
    return [0] * len(pairs)
"""


@pytest.fixture(scope="module")
def serve(module_settings, module_workers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins") / "shop"
    folder.mkdir()
    for name, text in (("ranking", SIGNAL_AND_LAST_STEP), ("picks", ALGORITHM), ("fragile", FAILS_FOR_ONE)):
        (folder / f"{name}.py").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder.parent), prepend=":")
        plugins = ["shop.ranking", "shop.picks", "shop.fragile"]
        _, worker = module_workers.start_both(module_settings, plugins=plugins, **PATIENT)
    with BlockingClient(module_settings) as client:
        titles = {"dune": "Dune", "messiah": "Dune Messiah", "emma": "Emma", "ubik": "Ubik"}
        for place, (item, title) in enumerate(titles.items()):
            client.describe_item(item, title)
            client.rate(f"reader {place}", item, 5 - place / 2)
    return worker


def test_a_signal_a_last_step_and_an_algorithm_work_through_kafka(serve, module_settings):
    assert len(SIGNAL_AND_LAST_STEP.splitlines()) < 30
    with BlockingClient(module_settings) as client:

        def listed(algorithm):
            return [item.item_id for item in client.recommend(algorithm=algorithm).items]

        # By popularity alone: dune, messiah, emma, ubik.
        assert listed("blend") == ["ubik", "dune", "emma", "messiah"]
        assert listed("staff-picks") == ["ubik", "dune", "emma"]
        with pytest.raises(InvalidMessage, match="staff-picks"):
            listed("stuff-picks")


async def test_a_plug_in_that_raises_fails_one_request_alone(serve, module_settings):
    users = [*["ann"] * 20, "unlucky", *["bo"] * 20]
    async with Client(module_settings) as client:
        outcomes = await asyncio.gather(*map(client.recommend, users), return_exceptions=True)
    failure = outcomes.pop(20)
    assert (type(failure), failure.code) == (RequestFailed, "ranking_failed")
    assert [len(reply.items) for reply in outcomes] == [4] * 40
    assert "KeyError: 'unlucky'" in serve.log

    posts = (asyncio.to_thread(Http(serve.url).post, "/recommend", {"user_id": user}) for user in users)
    answers = await asyncio.gather(*posts)
    assert answers.pop(20).error == (500, "ranking_failed")
    assert [answer.json["user_id"] for answer in answers] == ["ann"] * 20 + ["bo"] * 20
