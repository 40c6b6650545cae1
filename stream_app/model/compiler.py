"""How loops are compiled with numba, and the few machine operations that they need beyond it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import xxhash
from llvmlite import ir
from numba import types
from numba.core import cgutils

CACHE_LINE = 64
WORD = ir.IntType(64)
_PACKAGE = Path(__file__).parent.parent
_SOURCES = sorted([*_PACKAGE.glob("model/**/*.py"), *_PACKAGE.glob("ranking/**/*.py")])
_SOURCE_STAMP = xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in _SOURCES))
# Loops make no arrays of their own, so they need no reference counts.
_jit: Any = partial(numba.njit, _nrt=False, no_cfunc_wrapper=True, error_model="numpy")
intrinsic: Any = numba.extending.intrinsic


def compiled(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. It is cached on disk."""
    loop = _jit(cache=True, nogil=True)(function)
    # numba watches only the function's own file, and would miss a change to a function that it calls.
    loop._cache._cache_file._source_stamp = _SOURCE_STAMP
    return loop


def inner(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return _uncalled_from_python(function)


def inline(function: Callable[..., Any]) -> Any:
    """An inner function on a hot path, which is always copied into its caller."""
    return _uncalled_from_python(function, forceinline=True)


def _uncalled_from_python(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = _jit(no_cpython_wrapper=True, **options)(function)
    template = dispatcher.get_call_template
    # Otherwise each constant argument would get a compilation of its own.
    dispatcher.get_call_template = lambda given, named: template(tuple(map(_widened, given)), named)
    return dispatcher


def _widened(kind: Any) -> Any:
    if isinstance(kind, types.Tuple | types.UniTuple):
        return types.BaseTuple.from_types([_widened(each) for each in kind.types])
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def build_array(context: Any, builder: Any, kind: types.MemoryView, address: Any, length: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    size = WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
    return array._getvalue()


@intrinsic
def array_at(typing: Any, address: Any, length: Any, like: Any) -> Any:
    """The memory at an address, as an array of the same type as `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build_array(context, builder, like, *arguments[:2])

    return like(types.int64, types.int64, like), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start to bring the memory at an address into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), flag(0), flag(3), flag(1)])

    return types.void(types.int64), generate


@intrinsic
def _address_of(typing: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, WORD)

    return types.int64(array), generate


@inline
def first(array: Any, count: int) -> Any:
    """`array[:count]`, without the checks that make a slice slow to compile."""
    return array_at(_address_of(array), count, array)


@inline
def fetch_cell(array: Any, index: int) -> None:
    prefetch(_address_of(array) + index * array.itemsize)


realloc: Any = types.ExternalFunction("realloc", types.int64(types.int64, types.int64))
free: Any = types.ExternalFunction("free", types.void(types.int64))
