"""Comparing many numbers at once, so that a loop visits only the few that pass."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from stream_app.model.compiler import inline, intrinsic

# The numbers that one mask covers. An array needs this many spare cells after its last.
SPAN = 64


@intrinsic
def at_least(typing: Any, array: Any, start: Any, least: Any) -> Any:
    """A bit for each of the SPAN cells from `start` on, which is set if the cell holds at least `least`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(array.dtype), SPAN)
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        cells = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
        one = builder.insert_element(vector(None), arguments[2], ir.IntType(32)(0))
        bars = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), SPAN)(None))
        compare = builder.fcmp_ordered if isinstance(array.dtype, types.Float) else builder.icmp_unsigned
        return builder.bitcast(compare(">=", cells, bars), ir.IntType(SPAN))

    return types.int64(array, types.int64, array.dtype), generate


@intrinsic
def bit_count(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, masks: builder.ctpop(*masks)


@inline
def pop_lowest(mask: np.int64) -> tuple[int, np.int64]:
    """The place of the lowest bit that is set, and the mask without it."""
    # Unsigned, since the compiler may assume that a signed difference does not wrap round.
    below = np.int64(np.uint64(mask) - np.uint64(1))
    return bit_count(below & ~mask), mask & below
