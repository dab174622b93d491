"""The matrix product inside every convolution, and the weights in the form that it reads."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from llvmlite import ir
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


@contextmanager
def _rolled_loop(builder: Any, count: Any) -> Iterator[Any]:
    """A loop of at least one turn that LLVM will not unroll, which would spill the sums."""
    module, before, body = builder.module, builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(count.type)
    index.add_incoming(count.type(0), before)
    yield index
    following, end = builder.add(index, count.type(1)), builder.append_basic_block()
    index.add_incoming(following, builder.block)
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], str(len(module.metadata)))
    loop.operands = loop, hint  # LLVM wants a loop's node to name itself first.
    goes_on = builder.icmp_signed("<", following, count)
    builder.cbranch(goes_on, body, end).set_metadata("llvm.loop", loop)
    builder.position_at_end(end)


@intrinsic(prefer_literal=True)
def _multiply_group(
    typing: Any,
    rows: Any,
    matrix: Any,
    out: Any,
    floor: Any,
    ahead: Any,
    turn: Any,
    height: Any,
    width: Any,
) -> Any:
    """`multiply` for `height` rows by `width` vectors, both literal, summed in registers.

    `turn` counts the passes of the inner loop so far, each of which moves on through the spans.
    """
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

        (source, step, length, offsets), (weights, pitch) = unpack(0), unpack(1)
        target, down, across = unpack(2)
        biases = matrix_row(length)
        sums = {(i, j): cgutils.alloca_once_value(builder, biases[j]) for i, j in cells}
        with _rolled_loop(builder, length) as k:
            for span in cgutils.unpack_tuple(builder, values[4]):
                start, rate = cgutils.unpack_tuple(builder, span)
                address = builder.add(start, builder.mul(builder.add(values[5], k), rate))
                simd.emit_prefetch(builder, builder.inttoptr(address, cgutils.voidptr_t))
            offset = k
            if rows[4] != types.none:
                table = context.make_array(rows[4])(context, builder, offsets).data
                offset = builder.load(builder.gep(table, [k]))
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

    return types.void(rows, matrix, out, floor, ahead, types.intp, height, width), emit


@inline
def span(array: np.ndarray, at: int, length: int, products: int) -> tuple[Any, Any]:
    """`length` elements from `at` on, to be fetched evenly during so many `products` of numbers.

    A burst of fetches would stall the processor. Any offset is safe.
    """
    rate = np.float32(4 * SUMS * LANES * length) / np.float32(products)
    return np.intp(array.ctypes.data) + 4 * at, np.intp(np.ceil(rate))


@inline
def multiply(rows: Any, count: int, matrix: Any, out: Any, floor: Any, ahead: Any) -> None:
    """max(floor, rows @ weights + biases) for `count` rows; `floor` may be None.

    rows    (array, at, step, K, offsets): element k of row n is at `at + n * step + offsets[k]`;
            offsets of None stand for 0 to K - 1
    matrix  (array, at, M): K rows of M weights, then M biases; M is a multiple of `LANES`
    out     (array, at, down, across): vector j of row n goes to `at + n * down + j * across`
    ahead   a tuple of `span`s of memory to fetch meanwhile; many would spill the sums
    """
    (source, at, step, length, offsets), (weights, start, columns) = rows, matrix
    target, to, down, across = out
    done, turn, vectors = 0, 0, columns // LANES
    while done < vectors:
        left = vectors - done
        if count < SUMS:
            height, width = 1, 1
        elif left == 3 or left > 4:
            height, width = 4, 3
        elif left > 1:
            height, width = 6, 2
        else:  # Each row needs a register for its address, unless the step is a constant.
            height, width = 12 if step == LANES else 6, 1
        panel, row = (weights, start + done * LANES, columns), 0
        while row < count:
            row = min(row, count - height)  # The last group overlaps the one before.
            group = (source, at + row * step, step, length, offsets)
            place = (target, to + row * down + done * across, down, across)
            if count < SUMS:
                _multiply_group(group, panel, place, floor, ahead, turn, 1, 1)
            elif width == 3:
                _multiply_group(group, panel, place, floor, ahead, turn, 4, 3)
            elif width == 2:
                _multiply_group(group, panel, place, floor, ahead, turn, 6, 2)
            elif step == LANES:
                _multiply_group(group, panel, place, floor, ahead, turn, 12, 1)
            else:
                _multiply_group(group, panel, place, floor, ahead, turn, 6, 1)
            row, turn = row + height, turn + length
        done += width
