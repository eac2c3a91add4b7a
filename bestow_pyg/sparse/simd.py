"""A fixed-width vector for numba kernels, which LLVM keeps in registers.

Numba's own loops over a row go through memory at every addition. A kernel
gets its width as ``lanes``, a tuple of that length, so that the width is part
of its signature and numba compiles and caches it once a width.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

CACHE_LINE = 64


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f'Vector({dtype}, {width})')


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """An array of equal parts, each a power of two wide.

    LLVM would break a vector of any other width into scalars at each branch.
    """

    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        part = ir.VectorType(element, math.gcd(vector.width, 16))
        parts = ir.ArrayType(part, vector.width // part.count)
        super().__init__(manager, vector, parts)


def _row_pointer(
    context: Any, builder: Any, signature: Any, args: Any, width: int
) -> Any:
    """Where row ``args[1]`` of the contiguous matrix ``args[0]`` starts."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(matrix.data, [builder.mul(row, row.type(width))])


@intrinsic
def zeros(_: Any, matrix: Any, lanes: Any) -> Any:
    """A row of zeros, of the matrix's type."""
    vector = Vector(matrix.dtype, len(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_value_type(vector)(None)

    return vector(matrix, lanes), emit


@intrinsic
def load(_: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """``matrix[row]``."""
    vector = Vector(matrix.dtype, len(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _row_pointer(context, builder, signature, args, vector.width)
        kind = context.get_value_type(vector)
        pointer = builder.bitcast(start, kind.as_pointer())
        return builder.load(pointer, align=4, typ=kind)

    return vector(matrix, row, lanes), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    """``matrix[row] = vector``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _row_pointer(context, builder, signature, args, vector.width)
        pointer = builder.bitcast(start, args[2].type.as_pointer())
        builder.store(args[2], pointer, align=4)

    return types.void(matrix, row, vector), emit


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, vector: Any) -> Any:
    """``total + scale * vector``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, part = args[0], args[0].type.element
        factor = context.cast(builder, args[1], scale, vector.dtype)
        first = builder.insert_element(part(None), factor, cgutils.int32_t(0))
        everywhere = ir.VectorType(cgutils.int32_t, part.count)(None)
        factors = builder.shuffle_vector(first, first, everywhere)
        for index in range(result.type.count):
            old, new = (builder.extract_value(args[i], index) for i in (0, 2))
            product = builder.fmul(factors, new, flags=['contract'])
            summed = builder.fadd(old, product, flags=['contract'])
            result = builder.insert_value(result, summed, index)
        return result

    return total(total, scale, vector), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """Starts to bring ``matrix[row]`` into the cache."""
    size = len(lanes) * matrix.dtype.bitwidth // 8
    # A row that is not aligned to cache lines may end in one more.
    offsets = list(range(0, size, CACHE_LINE))
    if size % CACHE_LINE > CACHE_LINE // 2:
        offsets.append(size - 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _row_pointer(context, builder, signature, args, len(lanes))
        start = builder.bitcast(start, cgutils.voidptr_t)
        i32 = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [start.type, i32, i32, i32])
        hint = cgutils.get_or_insert_function(
            builder.module, kind, 'llvm.prefetch.p0'
        )
        for offset in offsets:
            address = builder.gep(start, [i32(offset)])
            builder.call(hint, [address, i32(0), i32(3), i32(1)])

    return types.void(matrix, row, lanes), emit
