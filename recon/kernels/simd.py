"""Explicit float32 vectors for numba kernels, where LLVM does not find them by itself.

A vector supports `+`, `-`, `*` and `/` with another of its width or a number. Widths are literal
powers of two, and LLVM maps them to whatever registers the processor has. Offsets count the
elements of a contiguous float32 array of any shape, and are not checked.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
FLAGS = ("contract", "nsz")


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        self.machine_type = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"float32x{width}")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.machine_type)


def _is_plain_array(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _pointer(context: Any, builder: Any, array_type: Any, values: Any, vector: Vector) -> Any:
    data = context.make_array(array_type)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), vector.machine_type.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    number, index = context.cast(builder, value, kind, types.float32), ir.IntType(32)
    first = builder.insert_element(vector.machine_type(ir.Undefined), number, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, vector.width)(None))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """`load(array, offset, width)`: the elements from `offset` on; a vector may give the width."""
    if not (_is_plain_array(array) and isinstance(width, types.IntegerLiteral | Vector)):
        return None
    vector = width if isinstance(width, Vector) else Vector(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values, vector), align=4)

    return vector(array, types.intp, width), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`store(array, offset, vector)`: overwrite the elements from `offset` on."""
    if not (_is_plain_array(array) and isinstance(vector, Vector)):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values, vector), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def element(typing: Any, array: Any, offset: Any) -> Any:
    """`element(array, offset)`: one number, without numba's test for a negative index."""
    if not _is_plain_array(array):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return types.float32(array, types.intp), emit


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    """`zeros(width)`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(width.literal_value)
    return vector(width), lambda *_: vector.machine_type(None)


@intrinsic
def at_least(typing: Any, vector: Any, floor: Any) -> Any:
    """`at_least(vector, floor)`: each lane raised to `floor`, a number or a vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floors = _as_vector(context, builder, values[1], floor, vector)
        return builder.select(builder.fcmp_ordered("<", values[0], floors), floors, values[0])

    return vector(vector, floor), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """`total(vector)`: the sum of its lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = ir.FloatType()
        add_up = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(number, [number, vector.machine_type]),
            f"llvm.vector.reduce.fadd.v{vector.width}f32",
        )
        return builder.call(add_up, [number(-0.0), values[0]], fastmath=("reassoc",))

    return types.float32(vector), emit


@intrinsic
def where_less(typing: Any, left: Any, right: Any, value: Any) -> Any:
    """`where_less(left, right, value)`: `value` in the lanes where left < right, else 0.

    Any of the three may be a number. A lane that compares NaN gives 0.
    """
    kinds = left, right, value
    vector = next(kind for kind in kinds if isinstance(kind, Vector))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, kinds, strict=True)
        a, b, chosen = (_as_vector(context, builder, *pair, vector) for pair in pairs)
        return builder.select(builder.fcmp_ordered("<", a, b), chosen, vector.machine_type(None))

    return vector(*kinds), emit


@intrinsic
def folded(typing: Any, vector: Any) -> Any:
    """`folded(vector)`: its groups of `LANES` lanes, added up."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, width = values[0], vector.width
        while width > LANES:
            width //= 2
            halves = (_pick(builder, value, value, range(n, n + width)) for n in (0, width))
            value = builder.fadd(*halves, flags=FLAGS)
        return value

    return Vector(LANES)(vector), emit


@intrinsic
def totals(typing: Any, array: Any, offset: Any) -> Any:
    """`totals(array, offset)`: the sums of the `LANES` vectors that lie from `offset` on."""
    vector = Vector(LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _pointer(context, builder, array, values, vector)
        pointers = (builder.gep(first, [ir.IntType(32)(n)]) for n in range(LANES))
        sums = [builder.load(pointer, align=4) for pointer in pointers]
        # Each round halves their number. Only the last crosses the halves of a register.
        within = (0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15)
        across = (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)
        for picks in (within, within, across):
            sums = [
                builder.fadd(*(_pick(builder, a, b, lanes) for lanes in picks))
                for a, b in zip(sums[::2], sums[1::2], strict=True)
            ]
        return sums[0]

    return vector(array, types.intp), emit


def _pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
    )


def _lane_by_lane(name: str) -> Any:
    @intrinsic
    def apply(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(vector.machine_type, [vector.machine_type])
            full_name = f"llvm.{name}.v{vector.width}f32"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, full_name), values
            )

        return vector(vector), emit

    return apply


floor, sqrt = _lane_by_lane("floor"), _lane_by_lane("sqrt")


@intrinsic
def power_of_two(typing: Any, exponent: Any) -> Any:
    """`power_of_two(n)` for a whole n from -126 to 127, in a form that LLVM can vectorise."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(32)
        return builder.bitcast(
            builder.shl(builder.add(values[0], bits(127)), bits(23)), ir.FloatType()
        )

    return types.float32(types.int32), emit


@intrinsic
def floats_at(typing: Any, address: Any) -> Any:
    """`floats_at(address)`: a pointer for `numba.carray`, so that one kernel takes any number of
    arrays. The caller keeps them alive."""
    pointer = types.CPointer(types.float32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(types.intp), emit


def _define_operator(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a = _as_vector(context, builder, values[0], left, vector)
            b = _as_vector(context, builder, values[1], right, vector)
            return getattr(builder, instruction)(a, b, flags=FLAGS)

        return vector(left, right), emit

    def implementation(left, right):  # type: ignore[no-untyped-def]  # numba compares signatures.
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True})(implementation)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)
