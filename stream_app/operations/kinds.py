"""The kinds that commands check interactions against."""

from stream_app.contract.kinds import strengths_of
from stream_app.settings import Settings
from stream_app.store.agreement import with_row_settings
from stream_app.store.connection import Connection
from stream_app.store.overview import read_overview


async def current_kinds(settings: Settings) -> list[str]:
    """Those that the workers have put in force, and those of the command's own settings."""
    async with Connection(settings) as redis:
        in_force = with_row_settings(settings, (await read_overview(redis)).row_settings)
    return list(strengths_of(in_force.kinds | settings.kinds))
