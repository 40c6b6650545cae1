"""Scenarios, filters and fields, through a client and real workers."""

import pytest

from stream_app import BlockingClient, InvalidMessage
from stream_app.local.worker import Worker
from tests.ranking.test_rules import check_scenarios, stock
from tests.system.conftest import PATIENT

SETTINGS_FILE = """
[scenarios.cheap]
algorithm = "popular"
n = 2
filter = { price = { lt = 10 } }
fields = ["price"]
"""


def test_a_serve_workers_scenarios_give_defaults(settings, workers, tmp_path):
    (file := tmp_path / "settings.toml").write_text(SETTINGS_FILE)
    learn = workers.start("learn", settings, wait=False)
    serve = Worker("serve", settings.changed(**PATIENT), tmp_path / "serve.log")
    serve.environment["STREAM_APP_CONFIG"] = str(file)
    workers.started.append(serve)
    serve.start()
    learn.wait_until_ready()
    with BlockingClient(settings) as client:
        check_scenarios(stock(client))
        with pytest.raises(InvalidMessage, match="names 'colour', which no item has"):
            client.recommend(filter={"colour": "red"})
