"""How Python objects and compiled loops share memory.

A loop takes one `Native` object where it would take dozens of arrays: numba spends longer unpacking
that many arguments, and counting references to them, than it spends making a list.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numba
import numpy as np
from numba import types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox
from numpy.typing import DTypeLike

from stream_app.model.compiler import CACHE_LINE, WORD, build_array


class Column:
    """Declares an array attribute of a `Native` class. It starts empty."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)


def column(dtype: DTypeLike) -> Any:
    return Column(dtype)


def record(**fields: DTypeLike) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


class Native:
    """An object whose annotated attributes compiled loops can use too.

    An attribute is an `int`, a `float`, a `column` or another `Native`. Each has two words in a block of
    memory: a number itself, or an address and a length. Loops may set numbers, but not replace arrays.
    """

    _numba_type_: ClassVar["_NativeType"]
    _words_at: ClassVar[dict[str, int]] = {}

    def __init_subclass__(cls) -> None:
        fields = dict(cls._numba_type_.fields) if cls._words_at else {}
        for name, annotation in inspect.get_annotations(cls).items():
            if annotation in (int, float):
                setattr(cls, name, _number(2 * len(fields), annotation))
                fields[name] = types.int64 if annotation is int else types.float64
            elif annotation is np.ndarray:
                fields[name] = _view(numba.from_dtype(getattr(cls, name).dtype))
            else:
                fields[name] = annotation._numba_type_
        cls._words_at = {name: 2 * place for place, name in enumerate(fields)}
        cls._numba_type_ = _NativeType(cls.__name__, fields)

    def __init__(self, **attributes: Any) -> None:
        words = np.zeros(2 * len(self._words_at), np.int64)
        self._address = words.ctypes.data
        self._ints = words.data
        self._floats = words.view(np.float64).data
        for name in self._words_at:
            if isinstance(declared := getattr(type(self), name, None), Column):
                setattr(self, name, np.zeros(0, declared.dtype))
        for name, value in attributes.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._words_at and isinstance(value, np.ndarray):
            value = np.ascontiguousarray(value, getattr(type(self), name).dtype)
            self._ints[self._words_at[name]] = value.ctypes.data
            self._ints[self._words_at[name] + 1] = len(value)
        elif name in self._words_at and isinstance(value, Native):
            self._ints[self._words_at[name]] = value._address
        object.__setattr__(self, name, value)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} holds addresses, so it cannot be copied or pickled")

    def reserve(self, size: int, *columns: str) -> None:
        """Lengthen columns with zeros to at least `size`."""
        for name in columns:
            old = getattr(self, name)
            if len(old) < size:
                new = _aligned_zeros(max(size, 2 * len(old)), old.dtype)
                new[: len(old)] = old
                setattr(self, name, new)


@cache
def direct(loop: Any) -> Callable[..., Any]:
    """A compiled loop that takes only `Native` objects, ints and bools, with its types settled beforehand.

    numba would look them up at each call, which takes as long as a tenth of a list.
    """
    plain = {int: types.int64, bool: types.boolean}
    kinds = [parameter.annotation for parameter in inspect.signature(loop.py_func).parameters.values()]
    return loop.compile(tuple(plain.get(kind) or kind._numba_type_ for kind in kinds))


def _aligned_zeros(length: int, dtype: np.dtype) -> np.ndarray:
    """These start on a cache line, so that no small record straddles two."""
    memory = np.zeros(length * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(length, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def _view(dtype: types.Type) -> types.MemoryView:
    # To compiled code a column is a memory view, since only that can be returned without reference counts.
    return types.MemoryView(dtype, 1, "C")


def _number(word: int, kind: type) -> property:
    if kind is int:
        return property(
            lambda self: self._ints[word], lambda self, new: self._ints.__setitem__(word, int(new))
        )
    return property(
        lambda self: self._floats[word], lambda self, new: self._floats.__setitem__(word, float(new))
    )


class _NativeType(types.Type):
    def __init__(self, name: str, fields: dict[str, types.Type]) -> None:
        self.fields = fields
        super().__init__(f"stream_app.{name}")

    def word(self, builder: Any, address: Any, name: str, kind: Any, offset: int = 0) -> Any:
        place = 2 * list(self.fields).index(name) + offset
        words = builder.bitcast(address, WORD.as_pointer())
        return builder.bitcast(builder.gep(words, [WORD(place)]), kind.as_pointer())


register_model(_NativeType)(models.OpaqueModel)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _NativeType

    def generic_resolve(self, owner: _NativeType, name: str) -> Any:  # type: ignore[override]
        return owner.fields.get(name)


@unbox(_NativeType)
def _unbox(owner: _NativeType, value: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(value, "_address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(address)


@lower_getattr_generic(_NativeType)
def _get(context: Any, builder: Any, owner: _NativeType, value: Any, name: str) -> Any:
    field = owner.fields[name]
    if not isinstance(field, types.MemoryView):
        return builder.load(owner.word(builder, value, name, context.get_value_type(field)))
    address, length = (builder.load(owner.word(builder, value, name, WORD, offset)) for offset in (0, 1))
    return build_array(context, builder, field, address, length)


@lower_setattr_generic(_NativeType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    value = context.cast(builder, arguments[1], given, owner.fields[name])
    builder.store(value, owner.word(builder, arguments[0], name, value.type))
