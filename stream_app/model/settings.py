"""The settings that shape what is learned. This module loads no numba."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from stream_app.scale import Scale


def _read_scale(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return Scale(*value)
    return Scale.parse(value) if isinstance(value, str) else value


class Section(BaseModel):
    """A group of settings, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class ModelSettings(Section):
    scale: Annotated[Scale, BeforeValidator(_read_scale)] = Scale()
    """The range of ratings, such as 0..5."""
    max_raters: int = Field(1000, ge=1)
    """A row reads only this many of the item's newest raters."""
    max_history: int = Field(1000, ge=1)
    """Rows and scores read only this many of a user's newest items."""
