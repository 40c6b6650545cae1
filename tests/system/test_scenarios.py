"""Scenarios, filters and fields, through a client and real workers."""

import pytest

from stream_app import BlockingClient, InvalidMessage
from tests.ranking.test_rules import check_scenarios, stock
from tests.system.conftest import PATIENT

CHEAP = {"algorithm": "popular", "n": 2, "filter": {"price": {"lt": 10}}, "fields": ["price"]}


def test_a_serve_workers_scenarios_give_defaults(settings, workers):
    workers.start_both(settings, scenarios={"cheap": CHEAP}, **PATIENT)
    with BlockingClient(settings) as client:
        check_scenarios(stock(client))
        with pytest.raises(InvalidMessage, match="names 'colour', which no item has"):
            client.recommend(filter={"colour": "red"})
