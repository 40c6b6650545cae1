"""Items' attributes, and their limits."""

from collections.abc import Mapping
from math import isfinite

from stream_app.errors import InvalidMessage

MAX_ATTRIBUTES = 200
MAX_NAMES = 10_000
MAX_NAME_LENGTH = 100
MAX_TEXT_LENGTH = 5_000
MAX_ELEMENTS = 1_000
# In a filter these mean something else.
RESERVED = ("any", "categories", "published_at")

Value = str | int | float | bool | list[str]


def check_attribute(name: str, value: Value | None) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InvalidMessage(
            f"the attribute name {name!r:.50} does not have 1 to {MAX_NAME_LENGTH} characters"
        )
    if name in RESERVED:
        raise InvalidMessage(f"an attribute cannot be named {name}, which has its own meaning in a filter")
    if isinstance(value, int | float):
        if not (abs(value) < 2**63 if isinstance(value, int) else isfinite(value)):
            raise InvalidMessage(f"the attribute {name!r} is too large a number, or none; send it as text")
    elif value:
        texts = [value] if isinstance(value, str) else value
        if len(texts) > MAX_ELEMENTS:
            raise InvalidMessage(
                f"the attribute {name!r} has {len(texts):,} elements; the limit is {MAX_ELEMENTS:,}"
            )
        if (longest := max(map(len, texts))) > MAX_TEXT_LENGTH:
            raise InvalidMessage(
                f"the attribute {name!r} has {longest:,} characters; the limit is {MAX_TEXT_LENGTH:,}"
            )


def admit_attributes(attributes: Mapping[str, Value | None], names_in_use: set[str]) -> None:
    """Check an event's attributes, and add their names to those that the catalogue has."""
    for name, value in attributes.items():
        check_attribute(name, value)
    if new := attributes.keys() - names_in_use:
        if len(names_in_use) + len(new) > MAX_NAMES:
            raise InvalidMessage(
                f"the attribute {min(new)!r} is past the limit of {MAX_NAMES:,} names in a catalogue"
            )
        names_in_use |= new
