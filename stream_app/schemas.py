"""A JSON Schema for each topic, made from the wire types.

python -m stream_app.schemas DIRECTORY [PLUG-IN ...]
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from stream_app.algorithms import ALGORITHMS
from stream_app.contract.attributes import MAX_ELEMENTS, MAX_NAME_LENGTH, MAX_TEXT_LENGTH, RESERVED
from stream_app.contract.building import ITEM_FIELDS
from stream_app.contract.filters import COMPARISONS, MAX_VALUES
from stream_app.contract.messages import EVENT_TYPES, DeadLetter, ErrorReply, Reply, Request
from stream_app.contract.unknown_fields import SAYS_DELETED, SAYS_UNAVAILABLE, TAKES_BACK
from stream_app.plugins import Registry


def schemas(plugins: Iterable[str] = ()) -> dict[str, dict[str, Any]]:
    """By the topic's name without the namespace."""
    messages: dict[str, list[type]] = {
        **{topic: [message] for topic, message in EVENT_TYPES.items()},
        "recommend-requests": [Request],
        "recommendations": [Reply, ErrorReply],
        "dead-letters": [DeadLetter],
    }
    made = {}
    for topic, alternatives in messages.items():
        references, definitions = msgspec.json.schema_components(alternatives)
        body = references[0] if len(references) == 1 else {"oneOf": list(references)}
        made[topic] = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": topic, **body}
        made[topic]["$defs"] = definitions

    # Rules that the types alone cannot say.
    made["items"]["anyOf"] = [
        *({"required": [field]} for field in ITEM_FIELDS if field != "attributes"),
        _has("attributes", minProperties=1),
        _has("deleted", const=True),
    ]
    attributes = made["items"]["$defs"]["ItemEvent"]["properties"]["attributes"]
    attributes["propertyNames"] = {
        "minLength": 1,
        "maxLength": MAX_NAME_LENGTH,
        "not": {"enum": list(RESERVED)},
    }
    attributes["additionalProperties"] |= {
        "maxLength": MAX_TEXT_LENGTH,
        "maxItems": MAX_ELEMENTS,
        "items": {"maxLength": MAX_TEXT_LENGTH},
    }
    made["interactions"]["$defs"]["InteractionEvent"]["properties"]["kind"] |= {
        "minLength": 1,
        "maxLength": 40,
    }
    made["users"]["anyOf"] = [
        {"required": ["interests"]},
        _has("merge_from", type=["string", "integer"]),
        _has("erase", const=True),
    ]
    made["feedback"]["anyOf"] = [_has("kind", const="unwanted"), {"properties": {"score": {"type": "null"}}}]
    registry = Registry(dict(ALGORITHMS))
    registry.load(plugins)
    made["recommend-requests"]["$defs"]["Request"]["properties"]["algorithm"]["enum"] = list(
        registry.algorithms
    )
    made["recommend-requests"] |= {
        "if": _has("algorithm", enum=[name for name, each in registry.algorithms.items() if each.from_seeds]),
        "then": {"anyOf": [_has("seed_items", type="array", minItems=1), _has("scenario", type="string")]},
    }
    _describe_filters(made["recommend-requests"]["$defs"])
    for topic, message in EVENT_TYPES.items():
        excuses = [_has(field, const=value) for field, value in TAKES_BACK[message].items()]
        made[topic]["allOf"] = [{"anyOf": [*excuses, _never(SAYS_DELETED)]}]
    excuses = [{"required": ["available"]}, _has("deleted", const=True)]
    made["items"]["allOf"].append({"anyOf": [*excuses, _never(SAYS_UNAVAILABLE)]})
    return made


def _describe_filters(definitions: dict[str, Any]) -> None:
    one, a_filter = {"type": ["string", "number", "boolean"]}, {"$ref": "#/$defs/Filter"}
    several = {"type": "array", "items": one, "maxItems": MAX_VALUES}
    tests = {"eq": one, "ne": one, "in": several, "not_in": several, "exists": {"type": "boolean"}}

    def rule(compared: list[str]) -> dict[str, Any]:
        operators = tests | {name: {"type": compared} for name in COMPARISONS}
        return {
            "anyOf": [
                one,
                several,
                {
                    "type": "object",
                    "properties": operators,
                    "minProperties": 1,
                    "additionalProperties": False,
                },
            ]
        }

    definitions["Filter"] = {
        "type": "object",
        "properties": {
            "any": {"type": "array", "items": a_filter},
            "published_at": rule(["number", "string"]),
        },
        "additionalProperties": rule(["number"]),
    }
    definitions["Request"]["properties"]["filter"] = {"anyOf": [a_filter, {"type": "null"}], "default": None}
    definitions["Boost"]["properties"]["filter"] = a_filter


def _has(field: str, **rules: Any) -> dict[str, Any]:
    return {"required": [field], "properties": {field: rules}}


def _never(values: dict[str, list[Any]]) -> dict[str, Any]:
    """Fields that share their values share a rule."""
    names: dict[tuple[Any, ...], list[str]] = {}
    for name, refused in values.items():
        names.setdefault(tuple(refused), []).append(name)
    rules = {f"^({'|'.join(each)})$": {"not": {"enum": list(refused)}} for refused, each in names.items()}
    return {"patternProperties": rules}


if __name__ == "__main__":
    for name, schema in schemas(sys.argv[2:]).items():
        Path(sys.argv[1], f"{name}.json").write_bytes(
            msgspec.json.format(msgspec.json.encode(schema)) + b"\n"
        )
