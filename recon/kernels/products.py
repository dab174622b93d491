"""The matrix product inside every convolution, and the weights in the form that it reads."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch.utils.weak import WeakIdKeyDictionary

from recon.kernels import simd
from recon.kernels.jit import inline
from recon.kernels.simd import LANES

SUMS = 12  # Vectors summed at once. With their factors, they fill AVX2's sixteen registers.


def remembered(arrange: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Keep `arrange(weight, bias, *settings)` while `weight` lives and the values stay the same.

    They are compared each time: a tensor's version counter misses writes through `.data`.
    """
    kept = WeakIdKeyDictionary()

    @functools.wraps(arrange)
    def recall(weight: torch.Tensor, bias: torch.Tensor | None = None, *settings: Any) -> Any:
        values = [x.numpy(force=True).ravel("K").tobytes() for x in (weight, bias) if x is not None]
        state = weight.shape, weight.stride(), settings, values
        entry = kept.get(weight)
        if entry is None or entry[0] != state:
            entry = kept[weight] = state, arrange(weight, bias, *settings)
        return entry[1]

    return recall


@intrinsic(prefer_literal=True)
def _multiply_group(
    typing: Any, rows: Any, matrix: Any, out: Any, floor: Any, height: Any, width: Any
) -> Any:
    """`multiply` for `height` rows by `width` vectors, both literal, summed in registers."""
    if not all(isinstance(side, types.IntegerLiteral) for side in (height, width)):
        return None
    vector = simd.Vector(LANES)
    cells = [(i, j) for i in range(height.literal_value) for j in range(width.literal_value)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def unpack(index: int) -> list[Any]:
            """The array's address at its offset, and the rest of the tuple."""
            array, at, *rest = cgutils.unpack_tuple(builder, values[index])
            data = context.make_array(signature.args[index][0])(context, builder, array).data
            return [builder.gep(data, [at]), *rest]

        def moved(pointer: Any, step: Any, count: Any) -> Any:
            count = step.type(count) if isinstance(count, int) else count
            return builder.gep(pointer, [builder.mul(step, count)])

        def vectors(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.machine_type.as_pointer())

        def matrix_row(k: Any) -> list[Any]:
            row = moved(weights, pitch, k)
            starts = (builder.gep(row, [pitch.type(j * LANES)]) for j in range(width.literal_value))
            return [builder.load(vectors(start), align=4) for start in starts]

        (source, step, offsets), (weights, pitch), (target, down, across) = map(unpack, range(3))
        table = None
        if isinstance(rows[3], types.Array):
            table = context.make_array(rows[3])(context, builder, offsets)
        length = offsets if table is None else table.nitems
        biases = matrix_row(length)
        sums = {(i, j): cgutils.alloca_once_value(builder, biases[j]) for i, j in cells}
        with cgutils.for_range(builder, length) as loop:
            k = loop.index
            offset = k if table is None else builder.load(builder.gep(table.data, [k]))
            column, factors = builder.gep(source, [offset]), matrix_row(k)
            for i, j in cells:
                number = builder.load(moved(column, step, i))
                spread = simd.as_vector(context, builder, number, types.float32, vector)
                term = builder.fmul(spread, factors[j], flags=simd.FLAGS)
                total = builder.fadd(builder.load(sums[i, j]), term, flags=simd.FLAGS)
                builder.store(total, sums[i, j])
        for i, j in cells:
            total = builder.load(sums[i, j])
            if floor != types.none:
                floors = simd.as_vector(context, builder, values[3], floor, vector)
                total = builder.select(builder.fcmp_ordered("<", total, floors), floors, total)
            builder.store(total, vectors(moved(moved(target, down, i), across, j)), align=4)

    return types.void(rows, matrix, out, floor, height, width), emit


@inline
def multiply(rows: Any, count: int, matrix: Any, out: Any, floor: Any) -> None:
    """max(floor, rows @ weights + biases) for `count` rows; `floor` may be None.

    rows    (array, at, step, offsets): element k of row n is at `at + n * step + offsets[k]`;
            the number K in place of the offsets stands for 0 to K - 1
    matrix  (array, at, M): K rows of M weights, then M biases; M is a multiple of `LANES`
    out     (array, at, down, across): vector j of row n goes to `at + n * down + j * across`
    """
    (source, at, step, offsets), (weights, start, columns) = rows, matrix
    target, to, down, across = out
    done, vectors = 0, columns // LANES
    while done < vectors:
        left = vectors - done
        width = 1 if count < SUMS else 2 if left == 4 else min(left, 3)
        height = 1 if count < SUMS else 4 if width == 3 else 6 if width == 2 else 12
        panel, row = (weights, start + done * LANES, columns), 0
        while row < count:
            row = min(row, count - height)  # The last group overlaps the one before.
            group = (source, at + row * step, step, offsets)
            place = (target, to + row * down + done * across, down, across)
            if count < SUMS:
                _multiply_group(group, panel, place, floor, 1, 1)
            elif width == 3:
                _multiply_group(group, panel, place, floor, 4, 3)
            elif width == 2:
                _multiply_group(group, panel, place, floor, 6, 2)
            else:
                _multiply_group(group, panel, place, floor, 12, 1)
            row += height
        done += width
