"""Workers in the test's own process."""

import asyncio
from contextlib import asynccontextmanager

from stream_app.agents.warm_up import warm_up
from tests.harness import new_app


@asynccontextmanager
async def workers_in_this_process(settings):
    """The real workers, without the seconds that a new process takes."""
    app = new_app(settings)
    for role in app.roles:
        warm_up(settings, role)
    await app.start()
    try:
        while any(worker.problem() for worker in app.workers.values()):
            assert not app.crash_reason
            await asyncio.sleep(0.01)
        yield list(app.workers.values())
    finally:
        await app.stop()
