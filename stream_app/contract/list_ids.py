"""The `list_id` of a list in an experiment, and the credit of an event that carries one.

The id says all that is needed to credit it, so nothing is stored for a list or a user. In hexadecimal:

    experiment (8)  group (8)  bucket (2)  random (10)  checksum (4)

A group is one variant in one scenario. A bucket is a 256th of a variant's users. Any other list's id is
16 random digits.
"""

import re
from secrets import token_hex
from typing import Any

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

BUCKETS = 256
# Ratings are counted under this kind. Marks and interactions have their own.
RATED = "rating"
# The same event is known again until at least so many others have been credited.
REMEMBERED = 100_000

_has_our_form = re.compile(r"[0-9a-f]{32}").fullmatch


class Credit(Struct, array_like=True, gc=False):
    """An event that counts for a list. Its user and times only decide whether it does, and are not kept."""

    experiment: str
    group: str
    bucket: int
    kind: str
    # The same for the same event sent twice.
    fingerprint: str
    user_id: str
    time: int
    sent: int


def digest(text: str, digits: int = 8) -> str:
    return xxh3_64_hexdigest(text.encode())[:digits]


def new_list_id(experiment: str, group: str, bucket: int) -> str:
    body = f"{experiment}{group}{bucket:02x}{token_hex(5)}"
    return body + digest(body, 4)


def origin_of(list_id: Any) -> tuple[str, str, int] | None:
    """The experiment, the group and the bucket, or None if this is not an id that `new_list_id` makes."""
    if type(list_id) is not str or not _has_our_form(list_id) or digest(list_id[:28], 4) != list_id[28:]:
        return None
    return list_id[:8], list_id[8:16], int(list_id[16:18], 16)
