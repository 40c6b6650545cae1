"""Making a namespace ready for writing."""

import logging
from enum import IntEnum

from stream_app.contract.scale import Scale
from stream_app.errors import StreamAppError
from stream_app.store.connection import Connection
from stream_app.store.failures import Denied
from stream_app.store.layout import FORMAT
from stream_app.store.overview import check_format
from stream_app.store.upgrade import upgrade

log = logging.getLogger(__name__)


class ScaleSource(IntEnum):
    """Until the first rating, a stored scale gives way to one from the same source or a higher one."""

    DEFAULT, EXPORT, SETTINGS = range(3)


async def open_namespace(
    redis: Connection, scale: Scale, source: ScaleSource = ScaleSource.DEFAULT, *, again: bool = False
) -> Scale:
    """Bring the namespace to this release's format, and return its scale.

    That is `scale`, unless it is only a default or a running worker opens the namespace `again`.
    """
    insist = bool(source) and not again
    await _refuse_eviction(redis)
    await upgrade(redis)
    stored_format, stored_text = await redis.run("open", [], FORMAT, str(scale), int(source), int(insist))
    check_format(redis, int(stored_format))
    stored = Scale.parse(stored_text.decode())
    if insist and stored != scale:
        raise StreamAppError(
            f"the scale {scale} differs from {stored}, which this namespace's ratings or workers have fixed. "
            "Use that scale, or another STREAM_APP_NAMESPACE."
        )
    return stored


async def _refuse_eviction(redis: Connection) -> None:
    try:
        memory = (await redis.call("INFO", "memory")).decode()
    except Denied:
        log.info("This login may not run INFO, so Redis's maxmemory-policy has not been checked.")
        return
    # The volatile policies evict only keys that expire, and none of ours does.
    policy = memory.partition("maxmemory_policy:")[2].partition("\r")[0]
    if policy.startswith("allkeys"):
        raise StreamAppError(
            f"Redis at {redis.address} may evict keys, and so lose ratings: its maxmemory-policy "
            f"is {policy}. Set it to noeviction."
        )
