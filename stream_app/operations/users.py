"""Who the users are."""

from stream_app.errors import StreamAppError
from stream_app.model.model import Model
from stream_app.settings import Settings
from stream_app.store.agreement import with_row_settings
from stream_app.store.connection import Connection
from stream_app.store.overview import read_overview
from stream_app.store.snapshot import read_ahead, scan_changes


async def users_in_force(settings: Settings) -> list[str]:
    """Everyone with a rating, a mark, an interaction or interests, in the order of their ids.

    Redis keeps events under the id that sent them, so only a model knows whose they are after merges.
    """
    async with Connection(settings) as redis:
        overview = await read_overview(redis)
        if not overview.scale:
            raise StreamAppError(f"Redis holds nothing in the namespace {settings.namespace}")
        in_force = with_row_settings(settings.changed(scale=overview.scale), overview.row_settings)
        model = Model(in_force, keeps_rows=False)
        async for changes in read_ahead(scan_changes(redis)):
            model.apply(changes)
    users = model.state.users
    is_active = ((users.sums["opinions"] > 0) | (users.sums["interactions"] > 0)).tolist()
    return sorted(
        user_id
        for user_id, slot in users.slots.items()
        if is_active[slot] or users.interests_of(slot) or model.history(user_id, 1)
    )
