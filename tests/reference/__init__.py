"""A plain, slow recomputation of everything from a list of events, for tests to hold the product against.

It follows the docs, and shares with the product only the reading of messages and the hashes.
"""

from tests.reference.checks import assert_same_list, assert_same_rows, changes_of, unpack_rows
from tests.reference.drawing import (
    ITEMS,
    NOW,
    PATHS,
    TIMES,
    USERS,
    WORKED_EXAMPLE,
    event_mixes,
    queries,
    random_event,
    random_events,
    random_query,
    seeded_randoms,
    small_settings,
)
from tests.reference.order import order_free, without_clashes
from tests.reference.state import Reference

__all__ = [
    "ITEMS",
    "NOW",
    "PATHS",
    "TIMES",
    "USERS",
    "WORKED_EXAMPLE",
    "Reference",
    "assert_same_list",
    "assert_same_rows",
    "changes_of",
    "event_mixes",
    "order_free",
    "queries",
    "random_event",
    "random_events",
    "random_query",
    "seeded_randoms",
    "small_settings",
    "unpack_rows",
    "without_clashes",
]
