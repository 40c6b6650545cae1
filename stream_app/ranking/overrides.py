"""Laying settings over others."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stream_app.errors import StreamAppError

Section = TypeVar("Section", bound=BaseModel)


def with_overrides(settings: Section, *layers: Mapping[str, Any]) -> Section:
    """A checked copy in which later layers win, key by key. What was never set stays unset."""
    fields = {name: getattr(settings, name) for name in settings.model_fields_set}
    for layer in layers:
        fields = _merged(fields, layer)
    try:
        return type(settings)(**fields)
    except ValidationError as error:
        # Values stay out of the message, since one may be a secret.
        causes = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}".lstrip(": ") for each in error.errors()]
        raise StreamAppError(f"bad setting {'; '.join(causes)}") from None


def _merged(base: Mapping[str, Any] | BaseModel, above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in above.items():
        is_nested = isinstance(value, dict) and isinstance(merged.get(key), dict | BaseModel)
        merged[key] = _merged(merged[key], value) if is_nested else value
    return merged
