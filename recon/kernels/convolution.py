"""3×3 and 3×3×3 convolution with its ReLU and shortcut, by Winograd's F(4×4, 3×3).

Each 4×4 tile of the output comes from a 6×6 patch, moved to a basis where filtering is one matrix
product for each of 36 coefficients: a quarter of the direct multiplications (Lavin and Gray 2016).
Eighteen tiles, side by side in an image or stacked through a volume, make one block of work.
"""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import simd
from recon.kernels.jit import inline, kernel, runs_compiled
from recon.kernels.simd import LANES

BLOCK, GROUP = 18, 6
STRIPS = 96  # Shares of the work; it divides evenly among the usual numbers of threads.
FILTER_BASIS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
FILTER_TRANSFORM = (np.kron(FILTER_BASIS, FILTER_BASIS) / 24**2).astype(np.float32)  # (36, 9)


def convolve(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    relu: bool = True,
    shortcut: torch.Tensor | None = None,
) -> torch.Tensor:
    """shortcut + relu(conv(x)), keeping the size of `x`, (B, C, H, W) or (B, C, D, H, W)."""
    if not runs_compiled(x) or len(weight) % LANES:
        return convolve_twin(x, weight, bias, relu, shortcut)
    out = torch.empty(1, *x.shape[2:], len(weight)).movedim(-1, 1)
    taps = weight.detach().movedim((-2, -1, 1, 0), (0, 1, -2, -1)).reshape(9, -1)
    filters = (torch.from_numpy(FILTER_TRANSFORM) @ taps).view(36, -1, len(weight))
    _convolve(
        _volume(x),
        filters.numpy(),
        bias.detach().numpy(),
        np.float32(0 if relu else -np.inf),
        _volume(out)[:0] if shortcut is None else _volume(shortcut),
        _volume(out),
    )
    return out


def convolve_twin(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    relu: bool = True,
    shortcut: torch.Tensor | None = None,
) -> torch.Tensor:
    y = (F.conv2d if x.ndim == 4 else F.conv3d)(x, weight, bias, padding=1)
    y = y.relu_() if relu else y
    return y if shortcut is None else shortcut + y


def _volume(x: torch.Tensor) -> np.ndarray:
    """(D, H, W, C); an image is a volume of one slice."""
    array = x.detach().movedim(1, -1).contiguous().numpy()
    return array if x.ndim == 4 else array[0]


@inline
def _to_basis(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    even, odd, near, far = e - c * 4, d - b * 4, e - c, d - b
    return (
        a * 4 + (e - c * 5),
        even + odd,
        even - odd,
        near + far * 2,
        near - far * 2,
        b * 4 + (f - d * 5),
    )


@inline
def _from_basis(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    inner, inner_odd, outer, outer_odd = b + c, b - c, d + e, d - e
    return (
        a + inner + outer,
        inner_odd + outer_odd * 2,
        inner + outer * 4,
        inner_odd + outer_odd * 8 + f,
    )


@inline
def _load_six(array: np.ndarray, at: int, step: int) -> Any:
    return (
        simd.load(array, at, LANES),
        simd.load(array, at + step, LANES),
        simd.load(array, at + 2 * step, LANES),
        simd.load(array, at + 3 * step, LANES),
        simd.load(array, at + 4 * step, LANES),
        simd.load(array, at + 5 * step, LANES),
    )


@inline
def _transform_patch(
    source: np.ndarray, at: int, pitch: int, spare: np.ndarray, out: np.ndarray, to: int
) -> None:
    """The 6×6 patch at `at`, with rows `pitch` apart, into the columns of `out` from `to` on."""
    channels, step = source.shape[3], out.shape[1]
    for c in range(0, channels, LANES):
        for i in range(6):
            row = _to_basis(*_load_six(source, at + i * pitch + c, channels))
            for j in range(6):
                simd.store(spare, (6 * j + i) * LANES, row[j])
        for j in range(6):
            column = _to_basis(*_load_six(spare, 6 * j * LANES, LANES))
            for i in range(6):
                simd.store(out, (6 * i + j) * step + to + c, column[i])


@inline
def _gather_patch(x: np.ndarray, z: int, top: int, left: int, patch: np.ndarray) -> None:
    """Copy a patch that crosses the border, with zeros outside."""
    depth, height, width, channels = x.shape
    for i in range(6):
        for j in range(6):
            inside = 0 <= z < depth and 0 <= top + i < height and 0 <= left + j < width
            at = ((z * height + top + i) * width + left + j) * channels
            for c in range(channels):
                patch[0, i, j, c] = simd.element(x, at + c) if inside else np.float32(0)


@inline
def _multiply(
    inputs: np.ndarray, filters: np.ndarray, out: np.ndarray, where: Any, zero: Any
) -> None:
    """`GROUP` tiles by as many output channels as `zero` is wide, summed in registers."""
    coefficient, tile, first, channels = where
    _, length, outputs = filters.shape
    at, to = coefficient * inputs.shape[1] + tile * channels, coefficient * out.shape[1] + first
    a = b = c = d = e = f = zero
    for k in range(length):
        weights = simd.load(filters, (coefficient * length + k) * outputs + first, zero)
        a = a + weights * simd.element(inputs, at + k)
        b = b + weights * simd.element(inputs, at + channels + k)
        c = c + weights * simd.element(inputs, at + 2 * channels + k)
        d = d + weights * simd.element(inputs, at + 3 * channels + k)
        e = e + weights * simd.element(inputs, at + 4 * channels + k)
        f = f + weights * simd.element(inputs, at + 5 * channels + k)
    sums = a, b, c, d, e, f
    for n in range(GROUP):
        simd.store(out, to + (tile + n) * outputs, sums[n])


@inline
def _multiply_block(
    inputs: np.ndarray, filters: np.ndarray, out: np.ndarray, tiles: int, channels: int
) -> None:
    outputs = filters.shape[2]
    for coefficient in range(36):
        for first in range(0, outputs, 2 * LANES):
            for tile in range(0, tiles, GROUP):
                where = (coefficient, tile, first, channels)
                if outputs - first > LANES:
                    _multiply(inputs, filters, out, where, simd.zeros(16))
                else:
                    _multiply(inputs, filters, out, where, simd.zeros(8))


@inline
def _finish_tile(
    products: np.ndarray,
    tile: int,
    corner: Any,
    spare: np.ndarray,
    bias: np.ndarray,
    floor: float,
    shortcut: np.ndarray,
    out: np.ndarray,
) -> None:
    z, top, left = corner
    _, height, width, outputs = out.shape
    step, columns = products.shape[1], min(4, width - left)
    for c in range(0, outputs, LANES):
        for j in range(6):
            column = _from_basis(*_load_six(products, j * step + tile * outputs + c, 6 * step))
            for i in range(4):
                simd.store(spare, (6 * i + j) * LANES, column[i])
        offset = simd.load(bias, c, LANES)
        for i in range(min(4, height - top)):
            row = _from_basis(*_load_six(spare, 6 * i * LANES, LANES))
            for j in range(4):
                if j < columns:
                    at = ((z * height + top + i) * width + left + j) * outputs + c
                    value = simd.at_least(row[j] + offset, floor)
                    if len(shortcut):
                        value = value + simd.load(shortcut, at, LANES)
                    simd.store(out, at, value)


@inline
def _corner(block: int, tile: int, across: int, tiles_in_slice: int, stacked: int) -> Any:
    """The slice, row and column at which a block's tile starts."""
    if stacked:
        index, z = block % tiles_in_slice, block // tiles_in_slice * BLOCK + tile
    else:
        index, z = block * BLOCK + tile, 0
    return z, index // across * 4, index % across * 4


@inline
def _convolve_strip(
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    floor: float,
    shortcut: np.ndarray,
    out: np.ndarray,
    strip: int,
) -> None:
    depth, height, width, channels = x.shape
    # In a volume, a tile's inputs run on into those of the next two slices: the third axis.
    stacked = int(filters.shape[1] > channels)
    across = (width + 3) // 4
    in_slice = (height + 3) // 4 * across
    blocks = in_slice * -(-depth // BLOCK) if stacked else -(-in_slice // BLOCK)
    inputs = np.zeros((36, (BLOCK + 2) * channels + LANES), np.float32)
    products = np.empty((36, BLOCK * out.shape[3] + LANES), np.float32)
    patch, spare = np.zeros((2, 6, 6, channels), np.float32), np.empty(36 * LANES, np.float32)
    for block in range(blocks * strip // STRIPS, blocks * (strip + 1) // STRIPS):
        left_over = depth - block // in_slice * BLOCK if stacked else in_slice - block * BLOCK
        tiles = min(BLOCK, left_over)
        for tile in range(tiles + 2 * stacked):
            z, top, left = _corner(block, tile - stacked, across, in_slice, stacked)
            # Loads may run past the last channel, so the last row counts as border too.
            if 0 <= z < depth and 0 < top < height - 5 and 0 < left < width - 4:
                at = ((z * height + top - 1) * width + left - 1) * channels
                _transform_patch(x, at, width * channels, spare, inputs, tile * channels)
            else:
                _gather_patch(x, z, top - 1, left - 1, patch)
                _transform_patch(patch, np.intp(0), 6 * channels, spare, inputs, tile * channels)
        _multiply_block(inputs, filters, products, tiles, channels)
        for tile in range(tiles):
            corner = _corner(block, tile, across, in_slice, stacked)
            _finish_tile(products, tile, corner, spare, bias, floor, shortcut, out)


@kernel
def _convolve(
    x: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    floor: float,
    shortcut: np.ndarray,
    out: np.ndarray,
) -> None:
    for strip in numba.prange(STRIPS):
        _convolve_strip(x, filters, bias, floor, shortcut, out, np.intp(strip))
