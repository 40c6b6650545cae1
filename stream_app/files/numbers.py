"""Numbers, with a decimal point or a decimal comma."""

import re
from math import isfinite

from stream_app.files.table import Ambiguous, shown

_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<group>[.,' ])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_USUAL_SIGNS = str.maketrans("−－＋．，’\u00a0\u202f", "--+.,'  ")
_LONGEST = 64


def is_number(text: str) -> bool:
    return read_number(text, ".") is not None


def read_number(text: str, decimal: str | None) -> float | None:
    """The finite number that the text spells, if any. 1.250 has a decimal point unless `decimal` differs."""
    if len(text) > _LONGEST:
        return None
    digits = text.strip().translate(_USUAL_SIGNS)
    is_plain = _PLAIN.fullmatch(digits)
    grouped = _GROUPED.fullmatch(digits)
    if grouped and is_plain and decimal is None and grouped["group"] == ",":
        raise Ambiguous(
            f"{shown(text)} may have a decimal comma or a thousands comma; say --decimal , or --decimal ."
        )
    if grouped and not (is_plain and grouped["group"] == (decimal or ".")):
        digits = digits.replace(grouped["group"], "")
    elif not is_plain:
        return None
    number = float(digits.replace(",", "."))
    return number if isfinite(number) else None
