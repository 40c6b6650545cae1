"""The settings that shape what is learned. This module loads no numba."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from stream_app.contract.scale import Scale


def _read_scale(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return Scale(*value)
    return Scale.parse(value) if isinstance(value, str) else value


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
    """Rows and scores read only this many of a user's newest items."""
    urpa: UrpaSettings = UrpaSettings()
    together: TogetherSettings = TogetherSettings()
    trend: TrendSettings = TrendSettings()
