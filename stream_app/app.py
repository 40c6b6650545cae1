"""The Faust app: the whole flow, on one page.

    events ──► learn ──► Redis ──► each worker's model ──► rows ──► Redis
    requests ──► serve ──► recommendations

`faust -A stream_app.app worker` runs all three agents. `stream-app worker learn` feeds only the first two,
and `stream-app worker serve` only the last. A value in a stream is a whole batch: all that has arrived.
"""

from faust import StreamT

from stream_app.agents.in_hand import Asked
from stream_app.agents.learn import Checked
from stream_app.agents.row_keeper import Slice
from stream_app.agents.runtime import App
from stream_app.contract.messages import EVENT_TYPES

app = App()

events = app.source("learn", lambda: app.learner.next_events(), topics=EVENT_TYPES)
stale_rows = app.source("learn", lambda: app.learner.rows.next_slice())
requests = app.source("serve", lambda: app.server.requests.read(), topics=["recommend-requests"])


@app.agent(events)
async def learn(batches: StreamT[Checked]) -> None:
    """Store events in Redis, exactly once."""
    async for batch in batches:
        # 1. Deliver the dead letters, before any bookmark passes their records.
        await app.learner.deliver_dead_letters(batch)
        # 2. Store the rest and move the bookmarks, unless they are not where the batch starts.
        is_stored = await app.learner.store(batch)
        # 3. Go on, or else go back to the bookmarks.
        await app.learner.finish(batch, is_stored)


@app.agent(stale_rows)
async def rows(slices: StreamT[Slice]) -> None:
    """Recompute the similarity rows that events have made stale, and store them with the popularity sums."""
    async for due in slices:
        computed = await app.learner.rows.compute(due)
        await app.learner.rows.store(computed)


@app.agent(requests)
async def serve(batches: StreamT[Asked]) -> None:
    """Answer requests with lists that reflect every earlier event."""
    async for batch in batches:
        await app.server.freshness.wait_for(batch.promise)
        # They are ranked in slices, the new and small first. Offsets are committed after the replies.
        await app.server.requests.admit(batch)
