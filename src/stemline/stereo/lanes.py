"""Rows of small integers that Numba keeps in vector registers.

Numba widens uint8 arithmetic to 64 bits, which defeats LLVM's vectoriser. These operations use LLVM's generic vectors,
so they compile to AVX2, AVX-512 or NEON alike. They exist only inside kernels, and none checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

BLOCK = 64
Codegen = Callable[..., Any]


class Lanes(types.Type):
    def __init__(self, count: int, bits: int = 8) -> None:
        self.count, self.bits = count, bits
        super().__init__(f"Lanes({count} x u{bits})")

    def as_ir(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.bits), self.count)

    def scalar(self) -> types.Integer:
        return types.Integer.from_bitwidth(self.bits, signed=False)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.as_ir())


def _call(builder: Any, name: str, result: ir.Type, arguments: list[Any]) -> Any:
    vector = arguments[0].type
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{vector.count}{vector.element}")
    return builder.call(function, arguments)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _address(context: Any, builder: Any, kind: types.Array, array: Any, offset: Any, lanes: Lanes) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), lanes.as_ir().as_pointer())


def _pairwise(emit: Codegen) -> Any:
    def operation(_: Any, first: Lanes, second: Lanes) -> tuple[Any, Codegen]:
        return first(first, first), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(operation)


add = _pairwise(lambda builder, a, b: builder.add(a, b))
subtract = _pairwise(lambda builder, a, b: builder.sub(a, b))
either = _pairwise(lambda builder, a, b: builder.or_(a, b))
minimum = _pairwise(lambda builder, a, b: _call(builder, "umin", a.type, [a, b]))
differing_bits = _pairwise(lambda builder, a, b: _call(builder, "ctpop", a.type, [builder.xor(a, b)]))
is_less = _pairwise(lambda builder, a, b: builder.zext(builder.icmp_unsigned("<", a, b), a.type))
# Lane i takes lane i - 1 (or i + 1) of the first row. The second row fills the lane left empty.
from_below = _pairwise(
    lambda builder, a, b: _shuffle(builder, b, a, [a.type.count - 1 + i for i in range(a.type.count)])
)
from_above = _pairwise(lambda builder, a, b: _shuffle(builder, a, b, [i + 1 for i in range(a.type.count)]))


@intrinsic
def zeros(_: Any, blocks: types.UniTuple) -> tuple[Any, Codegen]:
    """BLOCK bytes for each item of a tuple, whose length is part of its type and so is known when compiling."""
    lanes = Lanes(BLOCK * len(blocks))
    return lanes(blocks), lambda *_: ir.Constant(lanes.as_ir(), None)


@intrinsic
def filled(_: Any, like: Lanes, value: types.Integer) -> tuple[Any, Codegen]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(ir.Constant(like.as_ir(), None), values[1], ir.IntType(32)(0))
        return _shuffle(builder, first, first, [0] * like.count)

    return like(like, like.scalar()), codegen


@intrinsic
def load(_: Any, like: Lanes, array: types.Array, offset: types.Integer) -> tuple[Any, Codegen]:
    """From a contiguous array, `offset` items after its start."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[1], values[2], like), align=1)

    return like(like, array, types.intp), codegen


@intrinsic
def store(_: Any, lanes: Lanes, array: types.Array, offset: types.Integer) -> tuple[Any, Codegen]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[0], _address(context, builder, array, values[1], values[2], lanes), align=1)
        return context.get_dummy_value()

    return types.none(lanes, array, types.intp), codegen


@intrinsic
def least(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.umin", ir.IntType(lanes.bits), values)

    return lanes.scalar()(lanes), codegen


@intrinsic
def first(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    return lanes.scalar()(lanes), lambda context, builder, _, values: builder.extract_element(
        values[0], ir.IntType(32)(0)
    )


@intrinsic
def numbered(_: Any, lanes: Lanes) -> tuple[Any, Codegen]:
    """256 value + lane, in 16 bits: the least of these is the least value together with its lane."""
    wide = Lanes(lanes.count, 16)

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
