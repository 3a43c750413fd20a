"""Lanes of small integers. Numba widens uint8 arithmetic to 64 bits, which defeats LLVM's vectoriser."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stemline.core.lanes import Codegen, Lanes, address, call, shuffle, spread
from stemline.core.lanes import store as store

BLOCK = 64


def _pairwise(emit: Codegen) -> Any:
    def operation(_: Any, first: Lanes, second: Lanes) -> tuple[Any, Codegen]:
        return first(first, first), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(operation)


add = _pairwise(lambda builder, a, b: builder.add(a, b))
subtract = _pairwise(lambda builder, a, b: builder.sub(a, b))
either = _pairwise(lambda builder, a, b: builder.or_(a, b))
minimum = _pairwise(lambda builder, a, b: call(builder, "umin", a.type, [a, b]))
differing_bits = _pairwise(lambda builder, a, b: call(builder, "ctpop", a.type, [builder.xor(a, b)]))
is_less = _pairwise(lambda builder, a, b: builder.zext(builder.icmp_unsigned("<", a, b), a.type))
# Lane i takes lane i - 1 (or i + 1) of the first row. The second row fills the lane left empty.
from_below = _pairwise(
    lambda builder, a, b: shuffle(builder, b, a, [a.type.count - 1 + i for i in range(a.type.count)])
)
from_above = _pairwise(lambda builder, a, b: shuffle(builder, a, b, [i + 1 for i in range(a.type.count)]))


@intrinsic
def zeros(_: Any, blocks: types.UniTuple) -> tuple[Any, Codegen]:
    """BLOCK bytes for each item of a tuple, whose length is part of its type and so is known when compiling."""
    lanes = Lanes(BLOCK * len(blocks), types.uint8)
    return lanes(blocks), lambda *_: ir.Constant(lanes.as_ir(), None)


@intrinsic
def filled(_: Any, like: Lanes, value: types.Integer) -> tuple[Any, Codegen]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return spread(builder, like, values[1])

    return like(like, like.scalar), codegen


@intrinsic
def load(_: Any, like: Lanes, array: types.Array, offset: types.Integer) -> tuple[Any, Codegen]:
    """From a contiguous array, `offset` items after its start."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, values[1], values[2], like), align=1)

    return like(like, array, types.intp), codegen


@intrinsic
def least(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(builder, "vector.reduce.umin", lanes.as_ir().element, values)

    return lanes.scalar(lanes), codegen


@intrinsic
def least_in_all(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    """The least byte, in every lane. It goes by way of 16-bit lanes, which processors reduce in fewer steps."""
    pairs = Lanes(lanes.count // 2, types.uint16).as_ir()

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        high = builder.lshr(builder.bitcast(values[0], pairs), ir.Constant(pairs, [8] * pairs.count))
        lesser = call(builder, "umin", lanes.as_ir(), [values[0], builder.bitcast(high, lanes.as_ir())])
        smallest = call(builder, "vector.reduce.umin", pairs.element, [builder.bitcast(lesser, pairs)])
        return spread(builder, lanes, builder.trunc(smallest, ir.IntType(8)))

    return lanes(lanes), codegen


@intrinsic
def first(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    return lanes.scalar(lanes), lambda context, builder, _, values: builder.extract_element(
        values[0], ir.IntType(32)(0)
    )


@intrinsic
def numbered(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    """256 value + lane, in 16 bits: the least of these is the least value together with its lane."""
    wide = Lanes(lanes.count, types.uint16)

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        high = builder.shl(builder.zext(values[0], wide.as_ir()), ir.Constant(wide.as_ir(), [8] * wide.count))
        return builder.or_(high, ir.Constant(wide.as_ir(), list(range(wide.count))))

    return wide(lanes), codegen


@intrinsic
def count_less(_: Any, lanes: Lanes, limits: Lanes) -> tuple[Any, Codegen]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.ctpop(builder.bitcast(builder.icmp_unsigned("<", *values), ir.IntType(lanes.count)))
        return builder.trunc(bits, ir.IntType(16))

    return types.uint16(lanes, limits), codegen
