"""Compiling, with numba, the few loops that numpy cannot do.

A loop takes numbers, arrays and named tuples of them. With NUMBA_DISABLE_JIT=1 it runs as plain Python.
"""

from collections.abc import Callable, Iterator
from inspect import getfile, isfunction
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np
import xxhash

Function = TypeVar("Function", bound=Callable[..., Any])
# Widens a number from a narrower field, so that it cannot overflow, and a helper is compiled only once.
int64: Callable[[Any], int] = cast(Any, np.int64)
_helpers: list[Callable[..., Any]] = []


def compiled(function: Function) -> Function:
    """A loop that Python calls. It is cached on disk, if there is a folder to write to."""
    # numba notices only edits to the loop's own file. It files the cache under the loop's name, so a name
    # that changes with whatever the loop borrows from other files keeps outdated code from being loaded.
    borrowed = b"".join(_borrowed(function.__globals__))
    function.__qualname__ += f"_{xxhash.xxh32_hexdigest(borrowed)}"
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy"))
    except RuntimeError:
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))


def helper(function: Function, is_inlined: bool = False) -> Function:
    """A function that loops can call. It stays a plain function too."""
    numba.extending.register_jitable(error_model="numpy", forceinline=is_inlined)(function)
    _helpers.append(function)
    return function


def inlined(function: Function) -> Function:
    """A helper in a hot loop, where counting the references to its arrays would cost more than its work."""
    return helper(function, is_inlined=True)


def _borrowed(module: dict[str, Any]) -> Iterator[bytes]:
    """A module's numbers, and the source of the helpers that it takes from other modules, and so on."""
    for value in module.values():
        if isinstance(value, int | float):
            yield repr(value).encode()
        elif isfunction(value) and value in _helpers and value.__globals__ is not module:
            yield Path(getfile(value)).read_bytes()
            yield from _borrowed(value.__globals__)
