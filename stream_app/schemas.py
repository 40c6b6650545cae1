"""A JSON Schema for each topic, made from the wire types.

python -m stream_app.schemas DIRECTORY [PLUG-IN ...]
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from stream_app.algorithms import ALGORITHMS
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
    made["items"]["anyOf"] = [{"required": [field]} for field in ("title", "categories", "available")]
    made["users"]["anyOf"] = [{"required": ["interests"]}, _has("erase", const=True)]
    made["feedback"]["anyOf"] = [_has("kind", const="unwanted"), {"properties": {"score": {"type": "null"}}}]
    registry = Registry(dict(ALGORITHMS))
    registry.load(plugins)
    made["recommend-requests"]["$defs"]["Request"]["properties"]["algorithm"]["enum"] = list(
        registry.algorithms
    )
    made["recommend-requests"] |= {
        "if": _has("algorithm", enum=[name for name, each in registry.algorithms.items() if each.from_seeds]),
        "then": _has("seed_items", type="array", minItems=1),
    }
    for topic, message in EVENT_TYPES.items():
        field, taken_back = TAKES_BACK[message]
        made[topic]["allOf"] = [{"anyOf": [_has(field, const=taken_back), _never(SAYS_DELETED)]}]
    made["items"]["allOf"].append({"anyOf": [{"required": ["available"]}, _never(SAYS_UNAVAILABLE)]})
    return made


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
