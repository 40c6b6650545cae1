"""The settings that shape what is learned. This module loads no numba."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from stream_app.contract.kinds import BUILT_IN, IMPRESSION, MOST_ADDED, is_name
from stream_app.contract.scale import Scale


def _read_scale(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return Scale(*value)
    return Scale.parse(value) if isinstance(value, str) else value


def read_table(value: Any) -> Any:
    """A variable of the environment holds a table as JSON."""
    return json.loads(value) if isinstance(value, str) else value


def _check_kinds(table: dict[str, float]) -> dict[str, float]:
    """In order of their names, so that two workers with the same table say the same."""
    if IMPRESSION in table:
        raise ValueError("an impression has no strength")
    if len(table.keys() - BUILT_IN.keys()) > MOST_ADDED:
        raise ValueError(f"at most {MOST_ADDED} kinds can be added")
    for name in table:
        if not is_name(name):
            raise ValueError(f"a kind has up to 40 letters, digits, spaces and _.:- unlike {name!r:.50}")
    return {name: round(strength, 2) for name, strength in sorted(table.items())}


class Section(BaseModel):
    """A group of settings, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class UrpaSettings(Section):
    similarity: Literal["adjusted-cosine", "cosine"] = "adjusted-cosine"
    """The paper's equation 3, over co-raters' deviations, or its equation 2, over whole rating vectors."""
    neighbours: int = Field(default=100, ge=1, le=10_000)
    """The most items in a row."""
    shrinkage: float = Field(default=100, ge=0)
    """The number of co-raters at which a similarity is trusted by half."""
    damping: float = Field(default=5, ge=0)
    """Holds a score near the user's mean while little weight stands behind it."""
    popular_above: float | None = Field(default=None, ge=0)
    """T_min: an item with more ratings than this is discounted. Unset, it is the mean of rated items."""


class TogetherSettings(Section):
    neighbours: int = Field(default=100, ge=1, le=10_000)
    """The most items in a row."""
    reach: int = Field(default=10, ge=1, le=1000)
    """Two items go together if they are at most this many places apart in a history."""
    decay: float = Field(default=0.5, ge=0, le=10)
    """Items that are d places apart count d to the power of minus this."""
    backwards: float = Field(default=0.7, ge=0, le=10)
    """The weight of an item that came before the row's own, against 1 for one that came after."""
    fresh_raters: float = Field(default=5, gt=0)
    """A rater with r newer ones counts 1 / sqrt(1 + r / this)."""


class TrendSettings(Section):
    short_days: float = Field(default=1, ge=0.001)
    """The half-life of the trend that `trending` ranks by."""
    long_days: float = Field(default=7, ge=0.001)
    """The half-life of the slower trend."""


class ModelSettings(Section):
    scale: Annotated[Scale, BeforeValidator(_read_scale)] = Scale()
    """The range of ratings, such as 0..5."""
    max_raters: int = Field(default=1000, ge=1, le=10**9)
    """A row reads only this many of the item's newest raters."""
    max_history: int = Field(default=1000, ge=1, le=10**6)
    """Rows and scores read this many of a user's newest items, and so many of each weak kind are kept."""
    kinds: Annotated[
        dict[str, Annotated[float, Field(ge=0, le=1)]],
        BeforeValidator(read_table),
        AfterValidator(_check_kinds),
    ] = {}
    """More kinds of interaction, or other strengths for the built-in ones, from 0 to 1 in hundredths."""
    visitor_days: float = Field(default=90, ge=0, le=36_500)
    """A user with only interactions weaker than a purchase is forgotten after so long idle. 0 is never."""
    expired_days: float = Field(default=3, ge=0, le=36_500)
    """An item is deleted this long after it expired and was last described. 0 is never."""
    urpa: UrpaSettings = UrpaSettings()
    together: TogetherSettings = TogetherSettings()
    trend: TrendSettings = TrendSettings()
