"""Small tools for numpy arrays."""

import numpy as np
from numpy.typing import DTypeLike


def record(**fields: DTypeLike) -> np.dtype:
    """The type of an array whose elements have these fields as attributes, compiled or not."""
    return np.dtype((np.record, list(fields.items())))


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """The array, lengthened with zeros if it is shorter than this. It grows by a quarter at least."""
    if len(array) >= length:
        return array
    longer = np.zeros((max(length, len(array) + len(array) // 4), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where runs of these lengths start when they are laid end to end, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:])
    return starts


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices from each start on, as many as its length, end to end."""
    ends = lengths.cumsum()
    shifts = (starts - ends + lengths).repeat(lengths)
    return shifts + np.arange(len(shifts))


class Scratch:
    """Zeros that a loop sums into and leaves zero again, so that its time does not grow with their number."""

    def __init__(self) -> None:
        self._bytes = np.zeros(0, np.uint8)

    def zeros(self, length: int, dtype: np.dtype) -> np.ndarray:
        self._bytes = grown(self._bytes, length * dtype.itemsize)
        return np.ndarray(length, dtype, self._bytes)
