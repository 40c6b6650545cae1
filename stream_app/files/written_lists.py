"""A list that was saved into a cell, as JSON or, by pandas, as Python."""

import re
from typing import Any

import msgspec

looks_like_list = re.compile(r"""\[\s*(["'\[{]|\]$)""").match
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"?|'((?:[^'\\]|\\.)*+)'?""")


def read_list(text: str) -> list[Any] | None:
    as_json = _QUOTED.sub(lambda match: match[0] if match[1] is None else _as_json_text(match[1]), text)
    try:
        return msgspec.json.decode(as_json, type=list[Any])
    except (msgspec.DecodeError, RecursionError):
        return None


def _as_json_text(python_text: str) -> str:
    return '"' + python_text.replace("\\'", "'").replace('"', '\\"') + '"'
