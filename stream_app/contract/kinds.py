"""The kinds of interaction, and how much each one says about a taste."""

import re
from collections.abc import Mapping

VIEW, PURCHASE, IMPRESSION = "view", "purchase", "impression"
# An impression has no strength: the item was only shown.
BUILT_IN = {
    VIEW: 0.6,
    "click": 0.6,
    "play": 0.6,
    "cart": 0.8,
    "bookmark": 0.8,
    PURCHASE: 1.0,
    IMPRESSION: 0.0,
}
MOST_ADDED = 50
# None of these characters needs escaping in JSON, which Redis's script relies on.
is_name = re.compile(r"\w[\w .:-]{0,39}").fullmatch


def strengths_of(table: Mapping[str, float]) -> dict[str, float]:
    """Every kind that a system with this `[kinds]` table accepts."""
    return BUILT_IN | dict(table)
