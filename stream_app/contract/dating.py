"""The one rule for time. Times are whole microseconds since 1970.

1. An event is *sent* when the broker appends it, by the broker's clock: the only one that all producers
   share. In a `Recommender`, that is the moment of the call.
2. It is *dated* by its `timestamp`, but never later than it was sent. Without a timestamp, or with the whole
   second in which it was sent, it is dated when sent. So is every erasure.
3. For each rating, mark and field, the newest date wins. A whole second, or a whole millisecond, ties with
   every date inside it, and the record that was sent last wins a tie.
4. An erasure drops the user's events that are dated up to it, and so all that were sent before it.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from stream_app.errors import InvalidMessage

MILLISECOND, SECOND, DAY = 1_000, 1_000_000, 86_400_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Local time that is passed off as UTC is less than this far ahead. More is a mistake of another kind.
MOST_AHEAD = DAY

# A record that was made at the very end of a second may reach the broker this much after it.
_DELIVERY = 250 * MILLISECOND
# A clock that is no further than this behind the broker's is taken to agree with it.
_AGREEMENT = 50 * MILLISECOND
_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?", re.ASCII)
# 20240131, or 20240131143000.
COMPACT_DATE = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)(\d{6})?", re.ASCII)


def date_of(timestamp: float | str | None, sent: int) -> int:
    """Rule 2, for all but erasures."""
    return sent if timestamp is None else date_of_stated(microseconds(timestamp), sent, timestamp)


def date_of_stated(stated: int, sent: int, timestamp: float | str) -> int:
    """The same, for a timestamp that has been read as `stated`."""
    if 0 <= stated < sent - SECOND - _DELIVERY:
        return stated
    check_range(stated, sent, timestamp)
    if stated > end_of_tick(sent):
        return sent
    return stated if stated % SECOND else min(sent, stated + SECOND - 1)


def date_of_erasure(timestamp: float | str | None, sent: int) -> int:
    """The end of the broker's millisecond, unless a finer clock that agrees says where in it."""
    with suppress(InvalidMessage):  # Not even a timestamp that cannot be read stops an erasure.
        stated = microseconds(timestamp or 0)
        if stated % MILLISECOND and sent - _AGREEMENT <= stated <= end_of_tick(sent):
            return max(stated, sent)
    return end_of_tick(sent)


def end_of_tick(sent: int) -> int:
    """The last microsecond that a time from a clock with whole milliseconds may stand for."""
    return sent if sent % MILLISECOND else sent + MILLISECOND - 1


def last_moment(date: int) -> int:
    """The latest date that this one ties with, by rule 3."""
    if date % MILLISECOND:
        return date
    return date + (MILLISECOND if date % SECOND else SECOND) - 1


def covers(marked: int, rated: int) -> bool:
    """Whether an `unwanted` mark stands in for a rating. Between their two topics, the mark wins a tie."""
    return marked >= rated or marked == rated - rated % MILLISECOND


def check_range(stated: int, sent: int, timestamp: float | str) -> None:
    if not 0 <= stated <= sent + MOST_AHEAD:
        cause = "before 1970" if stated < 0 else "more than a day ahead of the clock"
        raise InvalidMessage(f"timestamp {timestamp!r:.50} is {cause}")


def microseconds(timestamp: float | str) -> int:
    """Read a `timestamp`. A number's size tells its unit, for any date from 1974 to the year 5000."""
    try:
        if isinstance(timestamp, str):
            if not _NUMBER.fullmatch(timestamp) or (len(timestamp) == 8 and _is_date(int(float(timestamp)))):
                moment = datetime.fromisoformat(timestamp.upper())
                return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
            timestamp = float(timestamp) if "." in timestamp else int(timestamp)
        if 1e8 <= timestamp < 1e11:
            return round(timestamp * SECOND)
        if not (isinstance(timestamp, int) and _is_date(timestamp)):
            return _from_unix(timestamp)
    except (ValueError, OverflowError):
        raise InvalidMessage(f"timestamp {timestamp!r:.50} is neither RFC 3339 text nor Unix time") from None
    raise InvalidMessage(
        f"timestamp {timestamp} looks like a date, but a number is read as Unix time; write it as 2024-01-31"
    )


def _is_date(number: int) -> bool:
    return (number < 10**8 or 10**13 < number < 10**14) and bool(COMPACT_DATE.fullmatch(str(number)))


def _from_unix(number: float) -> int:
    if number < 1e14:
        return round(number * (SECOND if number < 1e11 else MILLISECOND))
    return round(number) if number < 1e17 else int(number) // 1000


def rfc3339(date: int) -> str:
    return (EPOCH + timedelta(microseconds=date)).isoformat().replace("+00:00", "Z")


def now() -> int:
    return time.time_ns() // 1000


class CallClock:
    """Stands in for the broker's clock. No two calls tie: it never repeats, nor gives a whole millisecond."""

    def __init__(self, read: Callable[[], int] = now) -> None:
        self._read, self._last = read, 0

    def now(self) -> int:
        self._last = max(self._read(), self._last + 1)
        self._last += self._last % MILLISECOND == 0
        return self._last
