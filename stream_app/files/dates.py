"""Dates as people and spreadsheets spell them, turned into RFC 3339 text."""

import re
from datetime import date
from functools import lru_cache

from stream_app.files.options import DateOrder

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

# Not the calendar module's names, which follow the locale.
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, len(name))
}
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_MOMENT = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    {_PART} [-/.\ ]{{1,2}} {_PART} [-/.,\ ]{{1,2}} (\d{{1,4}})\.?
    (?: (?:,?\ |t|\ at\ )
        (?P<hour>\d{{1,2}}) : (?P<minute>\d\d) (?P<second>:\d\d(?:[.,]\d+)?)? \ ?(?P<half>[ap]m)?
        \ ?(?:z|utc|gmt)? (?P<offset>[-+]\d\d(?::?\d\d)?)?
    )?""",
    re.VERBOSE | re.ASCII,
)
_LONGEST = 64


def readings(text: str) -> dict[DateOrder, str]:
    """The moment that the text means under each order of day, month and year that fits it."""
    match = _MOMENT.fullmatch(" ".join(text.lower().split())) if len(text) <= _LONGEST else None
    if not match:
        return {}
    hour = int(match["hour"] or 0)
    if match["half"]:
        if not 1 <= hour <= 12:
            return {}
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    clock = f"T{hour:02}:{match['minute'] or '00'}{match['second'] or ''}{match['offset'] or ''}"
    return {order: day + clock for order, day in _days(match[1], match[2], match[3]).items()}


@lru_cache(maxsize=16_384)
def _days(*parts: str) -> dict[DateOrder, str]:
    days = {order: day for order in ORDERS if (day := _day(**dict(zip(order, parts, strict=True))))}
    if len(parts[0]) == 4 or not (parts[0] + parts[1]).isdigit():
        # A leading year or a month's name says it all, and 15-Mar-24 is how spreadsheets write the 15th.
        return dict.fromkeys(ORDERS, next(iter(days.values()))) if days else {}
    return days


def _day(d: str, m: str, y: str) -> str | None:
    if len(y) not in (2, 4) or len(d) > 2:
        return None
    try:
        year = int(y)
        if len(y) == 2:
            year += 2000 if 2000 + year <= date.today().year + 1 else 1900
        day = date(year, _MONTH_NUMBERS.get(m) or int(m), int(d))
    except ValueError:
        return None
    return day.isoformat() if len(y) == 4 or year >= 1970 else None
