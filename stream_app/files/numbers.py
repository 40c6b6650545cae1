"""Numbers, with a decimal point or a decimal comma."""

import re
from math import isfinite

from stream_app.files.table import Ambiguous, shown

_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<group>[.,' ])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_USUAL_SIGNS = str.maketrans("−－＋．，’\u00a0\u202f０１２３４５６７８９", "--+.,'  0123456789")
_LONGEST = 64
# By decimal mark. Beyond 15 digits, or with a leading zero or plus, digits are a code.
_EXACT = {
    mark: re.compile(
        rf"-?(?=[{mark}]?\d)(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{group}' ]\d{{3}}){{1,4}})?"
        rf"([{mark}]\d+)?([eE][-+]\d+)?"
    )
    for mark, group in (".,", ",.")
}


def is_number(text: str) -> bool:
    return read_number(text, ".") is not None


def read_exactly(text: str, decimal: str) -> int | float | None:
    """The number, unless it is written with the other decimal mark, or would not give its text back."""
    if len(text) > _LONGEST or not _EXACT[decimal].fullmatch(text := text.translate(_USUAL_SIGNS)):
        return None
    number = read_number(text, decimal)
    return int(number) if number is not None and decimal not in text and "e" not in text.lower() else number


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
