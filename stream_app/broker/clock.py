"""The brokers' clock, which dates every record."""

import asyncio
import time

TICK = 0.001
# Our own clock may run fast, though not by this much.
_SLOWEST_PACE = 0.999


class BrokerClock:
    """Known from acknowledgements. It may be behind the real one, and is never ahead."""

    def __init__(self) -> None:
        self._seen: tuple[int, float] | None = None

    def saw(self, milliseconds: int) -> None:
        self._seen = milliseconds, time.monotonic()

    def milliseconds(self) -> float:
        """0 until it has been seen."""
        if not self._seen:
            return 0
        milliseconds, seen_at = self._seen
        return milliseconds + 1000 * _SLOWEST_PACE * (time.monotonic() - seen_at)


def next_tick() -> asyncio.Future[None]:
    """Done once a full millisecond has passed, so that a broker's clock shows a later time than now."""
    loop, due = asyncio.get_running_loop(), time.monotonic() + TICK
    passed = loop.create_future()

    def look() -> None:
        if time.monotonic() < due:  # uvloop's timers can fire early.
            loop.call_later(TICK, look)
        elif not passed.done():
            passed.set_result(None)

    look()
    return passed
