"""The words of a title, in any script."""

from itertools import islice, pairwise
from unicodedata import normalize

import regex

_MOST_WORDS = 32
# Scripts that put no spaces between words. Korean does, but joins its particles to them.
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUNS = regex.compile(rf"([\w&&[{_UNSPACED}]]+)|[\w--[{_UNSPACED}]]+", regex.VERSION1)
_LETTERS = regex.compile(r"\X")


def words_of(title: str) -> list[str]:
    """The first distinct ones, whatever their case. Without spaces, each two letters in a row are a word."""
    words: dict[str, None] = {}
    for run in _RUNS.finditer(normalize("NFKC", title).casefold()):
        pairs = map("".join, pairwise(_LETTERS.findall(run[1]))) if run[1] else ()
        words |= dict.fromkeys(pairs) or {run[0]: None}
    return list(islice(words, _MOST_WORDS))
