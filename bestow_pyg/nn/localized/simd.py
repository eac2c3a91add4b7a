"""Arithmetic on float32 vectors, and access to rows of any length.

Numba unrolls a short loop and leaves it scalar, so the kernels spell out
their vectors. A width is given as ``lanes``, a tuple of that length.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_FAST = ('reassoc', 'contract')
_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f'float32x{width}')

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.width)


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _locate(
    context: Any, builder: Any, kind: Any, args: Any, vector: Vector
) -> tuple[Any, Any]:
    """The address of ``array[index]``, and the length left in its row."""
    array = context.make_array(kind)(context, builder, args[0])
    index = cgutils.unpack_tuple(builder, args[1])
    if len(index) < kind.ndim:
        left = index[0].type(vector.width)
        index.append(index[0].type(0))
    else:
        length = cgutils.unpack_tuple(builder, array.shape)[-1]
        left = builder.sub(length, index[-1])
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(first, vector.llvm.as_pointer()), left


def _repeat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.VectorType(value.type, width)(None)
    first = builder.insert_element(empty, value, _INT(0))
    zeros = ir.VectorType(_INT, width)(None)
    return builder.shuffle_vector(first, first, zeros)


def _call(builder: Any, name: str, result: Any, *args: Any, **kw: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, args, **kw)


def _first_lanes(builder: Any, count: Any, width: int) -> Any:
    lanes = ir.VectorType(count.type, width)([*range(width)])
    return builder.icmp_signed('<', lanes, _repeat(builder, count, width))


def _read(builder: Any, vector: Vector, address: Any, left: Any) -> Any:
    result = cgutils.alloca_once(builder, vector.llvm)
    fits = builder.icmp_signed('>=', left, left.type(vector.width))
    with builder.if_else(fits, likely=True) as (whole, tail):
        with whole:
            builder.store(builder.load(address, align=4), result)
        with tail:
            name = f'llvm.masked.load.v{vector.width}f32.p0'
            mask = _first_lanes(builder, left, vector.width)
            args = (address, _INT(4), mask, vector.llvm(None))
            builder.store(_call(builder, name, vector.llvm, *args), result)
    return builder.load(result)


def _write(builder: Any, values: Any, address: Any, left: Any) -> None:
    # Masked stores are slow on AMD processors, so only a tail gets one.
    width = values.type.count
    fits = builder.icmp_signed('>=', left, left.type(width))
    with builder.if_else(fits, likely=True) as (whole, tail):
        with whole:
            builder.store(values, address, align=4)
        with tail:
            name = f'llvm.masked.store.v{width}f32.p0'
            mask = _first_lanes(builder, left, width)
            _call(builder, name, ir.VoidType(), values, address, _INT(4), mask)


@intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """``len(lanes)`` values along the last axis of a contiguous array.

    An ``index`` that omits that axis names a row of exactly that width. A
    full one names where to start, and lanes past the row's end are zero.
    """
    vector = Vector(len(lanes))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        place = _locate(context, builder, array, args, vector)
        return _read(builder, vector, *place)

    return vector(array, index, lanes), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Writes where :func:`load` reads."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        place = _locate(context, builder, array, args, vector)
        _write(builder, args[2], *place)

    return types.void(array, index, vector), emit


@intrinsic
def add(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Adds to what :func:`load` reads."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        place = _locate(context, builder, array, args, vector)
        old = _read(builder, vector, *place)
        _write(builder, builder.fadd(old, args[2], flags=_FAST), *place)

    return types.void(array, index, vector), emit


@intrinsic
def fill(_: Any, value: Any, lanes: Any) -> Any:
    """``value`` in every lane."""
    vector = Vector(len(lanes))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _repeat(builder, args[0], vector.width)

    return vector(types.float32, lanes), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the values."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        name = f'llvm.vector.reduce.fadd.v{vector.width}f32'
        real = ir.FloatType()
        return _call(builder, name, real, real(-0.0), args[0], fastmath=_FAST)

    return types.float32(vector), emit


@intrinsic
def slope(_: Any, x: Any, below_zero: Any) -> Any:
    """1 where a number or vector is positive, else ``below_zero``."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        one, other = ir.FloatType()(1), args[1]
        if isinstance(x, Vector):
            one, other = (_repeat(builder, v, x.width) for v in (one, other))
        is_positive = builder.fcmp_ordered('>', args[0], args[0].type(None))
        return builder.select(is_positive, one, other)

    return x(x, types.float32), emit


def _define(symbol: Callable, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=_FAST)

        return left(left, right), emit

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, Vector) and left == right:
            return lambda left, right: apply(left, right)
        if isinstance(left, Vector) and isinstance(right, types.Float):
            lanes = (0,) * left.width
            return lambda left, right: apply(left, fill(right, lanes))
        return None


_define(operator.add, 'fadd')
_define(operator.mul, 'fmul')
