import asyncio

from stream_app.agents.replica import _apply_in_parts
from stream_app.contract.messages import ItemEvent
from stream_app.contract.query import Query
from stream_app.model.model import Model
from stream_app.ranking.ranker import Ranker
from stream_app.ranking.settings import RankingSettings
from tests.reference import changes_of


async def test_no_list_between_the_parts_of_a_batch_holds_an_item_that_was_never_available():
    settings = RankingSettings()
    model, sizes_seen = Model(settings), set()
    ranker = Ranker(model, settings)
    events = [ItemEvent(number, "A title", ["Fiction"], False, timestamp=1) for number in range(1000)]
    applying = asyncio.create_task(_apply_in_parts(model, changes_of(events, settings.scale), 1))
    while not applying.done():
        await asyncio.sleep(0)
        sizes_seen.add(model.counts()[1])
        assert ranker.rank(Query(algorithm="popular")) == []
    assert len(sizes_seen) > 3
    assert max(sizes_seen) == len(events)
