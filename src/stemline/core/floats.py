"""Sixteen floats, or sixteen complex numbers, as one value inside a kernel.

`+`, `-`, `*` and `/` work lane by lane, also with a plain number on either side. Complex lanes are 16 real parts and
then 16 imaginary parts, so those operators add and scale them; `times` multiplies them.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from stemline.core.compute import inlined, kernel
from stemline.core.lanes import Codegen, Lanes, address, call, shuffle, spread
from stemline.core.lanes import store as store

LANES = 16
_REAL, _COMPLEX = Lanes(LANES, types.float32), Lanes(2 * LANES, types.float32)


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any, lanes: Lanes) -> Any:
    return value if kind == lanes else spread(builder, lanes, context.cast(builder, value, kind, types.float32))


def _define(instruction: str, *operators: Any) -> None:
    def typer(first: Any, second: Any) -> Lanes | None:
        kinds = {kind for kind in (first, second) if not isinstance(kind, types.Number)}
        return kinds.pop() if kinds in ({_REAL}, {_COMPLEX}) else None

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return getattr(builder, instruction)(
            *(_as_lanes(context, builder, *pair, signature.return_type) for pair in pairs)
        )

    for function in operators:
        type_callable(function)(lambda _: typer)
        for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *kinds)(codegen)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


def _loader(lanes: Lanes) -> Any:
    def operation(_: Any, array: types.Array, offset: types.Integer) -> tuple[Any, Codegen]:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(address(context, builder, array, values[0], values[1], lanes), align=1)

        if array.dtype != types.float32 or array.layout != "C":
            raise TypeError("Lanes are loaded from contiguous float32 arrays.")
        return lanes(array, types.intp), codegen

    return intrinsic(operation)


def _limiter(comparison: str) -> Any:
    def operation(_: Any, lanes: Lanes, limit: Any) -> tuple[Any, Codegen]:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            bound = _as_lanes(context, builder, limit, values[1], lanes)
            return builder.select(builder.fcmp_ordered(comparison, values[0], bound), values[0], bound)

        return lanes(lanes, limit), codegen

    return intrinsic(operation)


def _picker(order: list[int]) -> Any:
    def operation(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
        return _REAL(lanes), lambda context, builder, _, values: shuffle(builder, values[0], values[0], order)

    return intrinsic(operation)


def _joiner(result: Lanes, order: list[int]) -> Any:
    def operation(_: Any, first: Lanes, second: Lanes) -> tuple[Any, Codegen]:
        return result(_REAL, _REAL), lambda context, builder, _, values: shuffle(builder, values[0], values[1], order)

    return intrinsic(operation)


# (array, offset): from `offset` items after the array's start.
load, load_complex = _loader(_REAL), _loader(_COMPLEX)
minimum, maximum = _limiter("<"), _limiter(">")
real, imaginary = _picker([*range(16)]), _picker([*range(16, 32)])
swap_halves = _picker([*range(8, 16), *range(8)])
as_complex = _joiner(_COMPLEX, [*range(32)])
# The lower half of the first with the upper half of the second.
splice_halves = _joiner(_REAL, [*range(8), *range(24, 32)])


@intrinsic
def filled(_: Any, value: types.Number) -> tuple[Any, Codegen]:
    return _REAL(value), lambda context, builder, _, values: _as_lanes(context, builder, value, values[0], _REAL)


@intrinsic
def total(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = call(builder, "vector.reduce.fadd", ir.FloatType(), [ir.FloatType()(-0.0), values[0]])
        result.fastmath.add("reassoc")  # else the lanes are added one by one
        return result

    return types.float32(lanes), codegen


@intrinsic
def sqrt(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    return lanes(lanes), lambda context, builder, _, values: call(builder, "sqrt", lanes.as_ir(), [values[0]])


@inlined
def times(a: Any, b: Any) -> Any:
    """a b, of complex lanes."""
    return as_complex(real(a) * real(b) - imaginary(a) * imaginary(b), real(a) * imaginary(b) + imaginary(a) * real(b))


@inlined
def scaled(a: Any, real_part: float, imaginary_part: float) -> Any:
    """Complex lanes times one complex number."""
    return times(a, as_complex(filled(real_part), filled(imaginary_part)))


@inlined
def conjugate(a: Any) -> Any:
    return as_complex(real(a), 0 - imaginary(a))


@inlined
def times_i(a: Any) -> Any:
    return as_complex(0 - imaginary(a), real(a))


@kernel
def aligned(count: int) -> np.ndarray:
    """float32 zeros that start on a cache line, since lanes that straddle two take twice as long to load."""
    room = np.zeros(count + LANES, np.float32)
    skip = -(np.int64(room.ctypes.data) // 4) % LANES
    return room[skip : skip + count]


def zeros(*shape: int) -> np.ndarray:
    return aligned(int(np.prod(shape))).reshape(shape)


@kernel
def blend(model: np.ndarray, sample: np.ndarray, rate: float) -> None:
    """model += rate (sample - model), for arrays of whole lanes."""
    for at in range(0, model.size, LANES):
        old = load(model, at)
        store(old + (load(sample, at) - old) * rate, model, at)
