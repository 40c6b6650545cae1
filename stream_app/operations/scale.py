"""The scale that commands check ratings against."""

from stream_app.contract.scale import Scale
from stream_app.settings import Settings
from stream_app.store.connection import Connection
from stream_app.store.overview import read_overview
from stream_app.store.upgrade import refuse_format_1


async def current_scale(settings: Settings) -> Scale:
    """The one that the workers stored or, before any has started, the configured one."""
    async with Connection(settings) as redis:
        if stored := (await read_overview(redis)).scale:
            return stored
        await refuse_format_1(redis)
        return settings.scale
