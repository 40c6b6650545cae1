"""The words of the items' titles, and for each word the items that have it."""

import re

import numpy as np

from stream_app.model.compiler import compiled
from stream_app.model.lists import Lists, cells, push, remove
from stream_app.model.native import Native

_WORD = re.compile(r"\w+")
_READ_CHARACTERS = 1000
_MOST_WORDS = 32


class TitleIndex(Native):
    words_of_item: Lists
    items_of_word: Lists

    def __init__(self) -> None:
        super().__init__(words_of_item=Lists(), items_of_word=Lists())
        self._slots: dict[str, int] = {}
        self._free_slots: list[int] = []

    def retitle(self, item: int, old: str | None, new: str | None) -> None:
        _index(self, item, np.array([self._slot_of(word) for word in _words(new)], np.int32))
        for word in _words(old):
            if not self.items_of_word.heads[self._slots[word]]["length"]:
                self._free_slots.append(self._slots.pop(word))

    def _slot_of(self, word: str) -> int:
        if (slot := self._slots.get(word)) is None:
            slot = self._slots[word] = self._free_slots.pop() if self._free_slots else len(self._slots)
            self.items_of_word.reserve(slot + 1, "heads")
        return slot


def _words(title: str | None) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(title[:_READ_CHARACTERS].lower())))[:_MOST_WORDS] if title else []


@compiled
def _index(index: TitleIndex, item: int, words: np.ndarray) -> None:
    for word in cells(index.words_of_item, item):
        remove(index.items_of_word, word, item)
    index.words_of_item.heads[item].length = 0
    for word in words:
        push(index.items_of_word, word, item)
        push(index.words_of_item, item, word)
