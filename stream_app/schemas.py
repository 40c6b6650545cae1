"""A JSON Schema for each topic, made from the wire types: `python -m stream_app.schemas DIRECTORY`."""

import sys
from pathlib import Path
from typing import Any

import msgspec

from stream_app.messages import EVENT_TYPES, DeadLetter, ErrorReply, Reply, Request


def schemas() -> dict[str, dict[str, Any]]:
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
    made["users"]["anyOf"] = [
        {"required": ["interests"]},
        {"required": ["erase"], "properties": {"erase": {"const": True}}},
    ]
    return made


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], f"{name}.json").write_bytes(
            msgspec.json.format(msgspec.json.encode(schema)) + b"\n"
        )
